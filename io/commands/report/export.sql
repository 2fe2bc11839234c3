-- The rows and the summary of an export. chargeonce.exported_payments() explains the filters.
-- whole_run is the run, or NULL when the filters select only a part of it.

-- name: export_payments
SELECT *
FROM chargeonce.exported_payments(@run, @customer, @reason, @states, @since, @until,
                                  @with_net, @with_fees, @with_metadata)
ORDER BY id COLLATE "C"

-- name: export_metadata_keys
-- The most frequent metadata keys, each with how many there are in all.
SELECT *
FROM (SELECT key, count(*) OVER () AS key_count
      FROM chargeonce.exported_payments(@run, @customer, @reason, @states, @since, @until,
                                        @with_net, @with_fees, @with_metadata),
           json_object_keys(metadata::json) key
      GROUP BY 1 ORDER BY count(*) DESC, key LIMIT @keys_max) frequent
ORDER BY key COLLATE "C"

-- name: export_never_received
-- What the files of the run list and the ledger lacks.
SELECT id, 'never_received' AS state, amount AS amount_cents, currency, customer_id,
       @run::text AS run_id
FROM chargeonce.absent_from_run(@run) WHERE state IS NULL
ORDER BY id COLLATE "C"

-- name: export_refunds
-- The refunds that were asked of the ledger.
SELECT refund_id AS id, state, stands_for AS amount_cents, currency, customer_id, run_id,
       stripe_id, reason, detail, attempt, nullif(refund_of, '') AS payment_id, description,
       chargeonce.utc_text(created_at) AS created_at,
       chargeonce.utc_text(last_sent_at) AS last_sent_at,
       chargeonce.utc_text(updated_at) AS updated_at
FROM chargeonce.refunds r, chargeonce.refund_amount(r)
WHERE (@run::text IS NULL OR run_id = @run)
  AND (@customer::text IS NULL OR customer_id = @customer)
  AND (@reason::text IS NULL OR reason = @reason)
  AND (cardinality(@states::chargeonce.state[]) = 0 OR state = ANY (@states))
  AND (@since::timestamptz IS NULL OR updated_at >= @since)
  AND (@until::timestamptz IS NULL OR updated_at < @until)
ORDER BY refund_id

-- name: export_outstanding
-- The money that is still to be collected, with why and what happens next. It is owed since its first
-- send, or since the bank took it back. With @only_owed it is just what a customer could be asked for, and
-- the customer who has owed the longest comes first.
WITH selected AS NOT MATERIALIZED (
    SELECT *
    FROM chargeonce.exported_payments(@run, @customer, @reason, @states, @since, @until,
                                      @with_net, @with_fees, @with_metadata)
    WHERE @ids::text[] IS NULL OR id COLLATE "C" = ANY ((SELECT @ids)::text[])
), owed (id, customer_id, run_id, amount, currency, state, reason, detail, stage, next_at,
        description, metadata, since) AS (
    SELECT id, customer_id, s.run_id, amount_cents, s.currency, state::text, reason, s.detail,
           CASE WHEN id IN (SELECT payment_id FROM chargeonce.mismatches WHERE closed_at IS NULL) THEN 'mismatch'
                WHEN state IN ('declined', 'rejected') THEN stage
                WHEN state = 'held' AND reason = 'unapproved' THEN reason
                WHEN chargeonce.awaits_customer(state, reason) THEN 'awaits_customer'
                ELSE state::text END,
           next_retry_at, description, metadata,
           (SELECT coalesce(first_sent_at, created_at) FROM chargeonce.payments WHERE id = s.id)
    FROM selected s LEFT JOIN chargeonce.collection USING (id)
    WHERE state NOT IN ('succeeded', 'canceled', 'imported')
    UNION ALL
    SELECT id, customer_id, run_id, r.amount, r.currency,
           CASE kind WHEN 'return' THEN 'returned' ELSE 'disputed' END, r.reason, r.stripe_id,
           CASE WHEN needs_response THEN 'to_answer'
                WHEN EXISTS (SELECT FROM chargeonce.losses WHERE stripe_id = r.stripe_id) THEN 'lost'
                ELSE 'in_review' END,
           CASE WHEN needs_response THEN respond_by END, description, metadata, r.created_at
    FROM selected s JOIN chargeonce.reversals r ON (r.payment_id, r.paid_id) = (s.id, s.stripe_id)
    WHERE state = 'succeeded' AND kind <> 'refund' AND takes_money AND closed_as IS NULL
    UNION ALL
    SELECT id, customer_id, @whole_run::text, amount, currency, 'missing', NULL, NULL, 'missing',
           NULL, NULL, NULL, NULL
    FROM chargeonce.absent_from_run(@whole_run) WHERE state IS NULL
), steps (stage, step) AS (
    VALUES ('held', 'Waits for a person to let it go or cancel it.'),
           ('unapproved', 'Waits for a second person''s approval.'),
           ('mismatch', 'Stripe may have been paid for it: its mismatch must be settled first.'),
           ('queued', 'Is about to be charged.'),
           ('sending', 'Is being charged.'),
           ('unknown', 'Is looked up at Stripe, and not charged again meanwhile.'),
           ('processing', 'The bank answers within days.'),
           ('awaits_customer',
            'Waits for its customer: ask them to complete it, or retry, close or cancel it.'),
           ('scheduled', 'Is tried again by the schedule.'),
           ('waiting_for_customer', 'Ask the customer for another card, or to authenticate.'),
           ('given_up', 'The schedule is used up: retry it, or close it.'),
           ('not_scheduled', 'No retry is planned: retry it, or close it.'),
           ('to_answer', 'Answer the dispute at Stripe.'),
           ('in_review', 'The bank is deciding the dispute.'),
           ('lost', 'The money is gone: bill it under a new id, or close it.'),
           ('missing', 'Send the file again, if the workers have caught up.')
)
SELECT id, customer_id, run_id, amount AS amount_cents, currency, state, reason, detail,
       coalesce(step, stage) AS step, chargeonce.utc_text(next_at) AS next_at, description, metadata,
       chargeonce.utc_text(since) AS owed_since, days AS age_days,
       CASE WHEN days <= 30 THEN '0 to 30 days' WHEN days <= 60 THEN '31 to 60 days'
            WHEN days <= 90 THEN '61 to 90 days' WHEN days > 90 THEN 'over 90 days' END AS age,
       count(*) OVER of_customer AS customer_items, sum(amount) OVER of_customer AS customer_total_cents
FROM owed LEFT JOIN steps USING (stage), LATERAL (SELECT current_date - since::date) age (days)
WHERE NOT @only_owed::boolean
   OR stage IN ('awaits_customer', 'scheduled', 'waiting_for_customer', 'given_up', 'not_scheduled', 'lost')
WINDOW of_customer AS (PARTITION BY customer_id, currency)
ORDER BY CASE WHEN @only_owed THEN min(since) OVER (PARTITION BY customer_id) END,
         CASE WHEN @only_owed THEN customer_id END, CASE WHEN @only_owed THEN since END, id COLLATE "C"

-- name: export_movements
-- By Stripe's time. Those that have none yet belong to no period, and come last.
SELECT chargeonce.utc_text(at) AS at, to_char(at, 'YYYY-MM-DD"T"HH24:MI:SS') AS local_time, kind,
       payment_id, run_id, customer_id, amount AS amount_cents, currency, settled AS settled_cents,
       nullif(fee, CASE kind WHEN 'charge' THEN 0 END) AS fee_cents, settled - fee AS settled_net_cents,
       CASE WHEN fee IS NULL THEN 'not_known_yet' WHEN kind = 'charge' AND fee = 0 THEN 'billed_apart'
            ELSE 'known' END AS fee_status,
       settlement_currency, payout_id, stripe_id, transaction_id
FROM (SELECT * FROM chargeonce.movements_between(@since::timestamptz, @until::timestamptz)
      WHERE coalesce(@since, @until) IS NOT NULL
      UNION ALL
      SELECT * FROM chargeonce.movements WHERE coalesce(@since, @until) IS NULL) m
WHERE (@run::text IS NULL OR run_id = @run) AND (@customer::text IS NULL OR customer_id = @customer)
ORDER BY m.at, transaction_id, payment_id

-- name: export_decisions
-- A row for each decision and currency. A subject is a list of ids, or of runs with more after a comma.
SELECT d.id, chargeonce.utc_text(at) AS at, action, subject, actor, role, payments, count,
       amount AS amount_cents, currency, digest, array_to_string(accepted, ' ') AS accepted, note
FROM chargeonce.decisions d
LEFT JOIN LATERAL (SELECT currency, sum(count) AS count, sum(amount) AS amount FROM chargeonce.decided
                   WHERE decision = d.id GROUP BY 1) money ON true
WHERE (@since::timestamptz IS NULL OR at >= @since) AND (@until::timestamptz IS NULL OR at < @until)
  AND (@run::text IS NULL OR strpos(', ' || subject || ',', ', run ' || @run || ',') > 0
       OR EXISTS (SELECT FROM chargeonce.decided, unnest(ids) changed (id)
                  WHERE decision = d.id AND NOT coalesce(starts_with(subject, 'run '), false)
                    AND @run = (SELECT run_id FROM chargeonce.operations WHERE id = changed.id)))
ORDER BY d.id, currency

-- name: export_summary
-- The way from expected to net in each currency, as export.h describes it. Each group of payments
-- adds an entry to several lines.
WITH groups AS MATERIALIZED (
    SELECT state, currency, settlement_currency, fee_status, count(*) AS count, sum(amount_cents) AS amount,
           count(nullif(refunded_cents, 0)) AS refunds, sum(refunded_cents) AS refunded,
           count(nullif(disputed_cents, 0)) AS disputes, sum(disputed_cents) AS disputed,
           sum(net_cents) AS kept, sum(fee_cents) AS fee, sum(settled_net_cents) AS net,
           sum(settled_cents) AS settled
    FROM chargeonce.exported_payments(@run, @customer, @reason, @states, @since, @until,
                                      @with_net, @with_fees, @with_metadata)
    WHERE currency IS NOT NULL GROUP BY 1, 2, 3, 4
), paid AS (
    SELECT * FROM groups WHERE state = 'succeeded'
), books AS (
    SELECT books.*
    FROM (SELECT json_agg(groups) FROM groups) received (totals),
         chargeonce.run_books(@whole_run, totals, true) books
    WHERE line NOT IN ('received', 'open_elsewhere')
), entries (currency, line, count, amount) AS (
    SELECT currency, line, count,
           CASE WHEN line IN ('elsewhere', 'never_received') THEN -amount ELSE amount END
    FROM books
    UNION ALL
    SELECT currency, 'received', count, amount FROM groups
    UNION ALL
    SELECT currency, replace(state::text, 'sending', 'queued'), count, -amount
    FROM groups WHERE state <> 'succeeded'
    UNION ALL
    SELECT currency, l.* FROM paid,
           LATERAL (VALUES ('charged', count, amount), ('refunded', refunds, -refunded),
                           ('disputed', disputes, -disputed), ('kept', NULL, kept)) l
    UNION ALL
    SELECT l.* FROM paid,
           LATERAL (VALUES (currency, 'converted', count, -kept),
                           (settlement_currency, 'conversions', count, settled)) l
    WHERE settlement_currency <> currency
    UNION ALL
    SELECT settlement_currency, l.* FROM paid,
           LATERAL (VALUES ('fees', count, -fee), ('net', NULL, net)) l
    WHERE fee IS NOT NULL
    UNION ALL
    SELECT currency, 'other_fees', count, 0 FROM paid WHERE settled IS NULL
    UNION ALL
    SELECT settlement_currency, 'fees_apart', count, 0 FROM paid WHERE fee_status = 'billed_apart'
), lines (place, line, label, is_total, is_always) AS (
    VALUES (1, 'expected', 'Expected', true, EXISTS (SELECT FROM books)),
           (2, 'unexpected', 'Not expected', false, false),
           (3, 'elsewhere', 'Recorded outside this run', false, false),
           (4, 'never_received', 'Not in the ledger', false, false),
           (5, 'received', 'In the ledger', true, true),
           (6, 'held', 'Held', false, false),
           (7, 'queued', 'Being charged', false, false),
           (8, 'unknown', 'Outcome not known', false, false),
           (9, 'processing', 'Processing at the bank', false, false),
           (10, 'declined', 'Declined', false, false),
           (11, 'rejected', 'Rejected', false, false),
           (12, 'canceled', 'Canceled or closed', false, false),
           (13, 'imported', 'Imported from an earlier system', false, false),
           (14, 'charged', 'Charged', true, true),
           (15, 'refunded', 'Refunded', false, true),
           (16, 'disputed', 'Disputed', false, true),
           (17, 'kept', 'After refunds and disputes', true, true),
           (18, 'converted', 'Converted to another currency', false, false),
           (19, 'conversions', 'Converted from other currencies', false, false),
           (20, 'fees', 'Fees', false, false),
           (21, 'other_fees', 'Fees still to be read from Stripe', false, false),
           (22, 'fees_apart', 'Fees billed apart', false, false),
           (23, 'net', 'Net', true, true)
), currencies AS (
    -- A payment whose settlement is not known may add to a currency that others are converted to.
    SELECT currency, bool_or(line = 'other_fees')
                     OR bool_or(line = 'conversions') AND EXISTS (SELECT FROM paid WHERE settled IS NULL)
                     AS is_unsure,
           bool_or(line = 'fees_apart') AS has_fees_apart
    FROM entries GROUP BY 1
), shown AS (
    SELECT currency, place, label, is_total,
           CASE WHEN line NOT IN ('kept', 'net') THEN coalesce(sum(count), 0) END AS count,
           CASE WHEN remark IS NULL THEN coalesce(sum(amount), 0) END AS amount, remark
    FROM currencies CROSS JOIN lines LEFT JOIN entries USING (currency, line),
         LATERAL (SELECT CASE WHEN is_unsure AND line IN ('other_fees', 'net') THEN 'not known yet'
                              WHEN has_fees_apart AND line IN ('fees_apart', 'net')
                              THEN 'see `chargeonce books`' END) r (remark)
    GROUP BY currency, remark, place, line, label, is_total, is_always
    HAVING is_always OR sum(count) <> 0 OR sum(amount) <> 0
)
SELECT json_build_object('currencies', json_object_agg(currency, lines ORDER BY currency))
FROM (SELECT currency, json_agg(json_build_object('label', label, 'count', count, 'amount', amount,
                                                  'remark', remark, 'is_total', is_total) ORDER BY place) AS lines
      FROM shown GROUP BY 1) by_currency
