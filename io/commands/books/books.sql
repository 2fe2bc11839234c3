-- The report of `books`, as the members of one document that docs/reports.md describes. The statements run
-- in one snapshot, in the period's time zone.

-- name: books_period
SELECT json_build_object(
    'since', chargeonce.utc_text(@since::timestamptz), 'until', chargeonce.utc_text(@until::timestamptz),
    'time_zone', current_setting('timezone'),
    'internal', json_build_object(
        'title', CASE WHEN @since = date_trunc('month', @since) AND @until = @since + interval '1 month'
                      THEN to_char(@since, 'FMMonth YYYY') ELSE 'a period' END,
        'range', format('From %s until %s, %s', to_char(@since, 'YYYY-MM-DD HH24:MI:SS'),
                        to_char(@until, 'YYYY-MM-DD HH24:MI:SS'), current_setting('timezone'))))

-- name: books_currencies
-- Each group of movements adds an entry to several lines. An entry has the sign of its effect on the net,
-- and a line's `sign` turns its sum into the member of the JSON.
WITH groups AS MATERIALIZED (
    SELECT kind, currency, settlement_currency, sign(fee::float8) AS fee_sign, count(*),
           kind IN ('transfer', 'transfer_reversal', 'application_fee', 'application_fee_refund') AS is_passed,
           sum(amount) AS amount, sum(settled) AS settled, sum(fee) AS fee
    FROM chargeonce.movements_between(@since::timestamptz, @until::timestamptz) GROUP BY 1, 2, 3, 4
), entries (currency, line, count, amount) AS (
    SELECT currency, l.* FROM groups,
           LATERAL (VALUES (replace(kind, 'return', 'dispute'), count, amount), ('kept', NULL, amount)) l
    WHERE kind <> 'fee' AND NOT is_passed
    UNION ALL
    SELECT settlement_currency, 'passed_on', count, settled FROM groups WHERE is_passed
    UNION ALL
    SELECT l.* FROM groups,
           LATERAL (VALUES (currency, 'out', count, -amount), (settlement_currency, 'in', count, settled)) l
    WHERE settlement_currency <> currency
    UNION ALL
    SELECT settlement_currency,
           CASE WHEN fee < 0 THEN 'fees_returned' WHEN kind = 'fee' THEN 'fees_apart' ELSE 'own_fees' END,
           count, -fee
    FROM groups WHERE fee <> 0
    UNION ALL
    SELECT settlement_currency, l.* FROM groups,
           LATERAL (VALUES ('fees', NULL::bigint, -greatest(fee, 0)), ('net', NULL, settled - fee)) l
), lines (place, line, member, sign, label, is_total, is_always) AS (
    VALUES (1, 'charge', 'charged', 1, 'Charged', false, true),
           (2, 'failed_debit', 'debits_failed', -1, 'Debits that failed afterwards', false, false),
           (3, 'refund', 'refunded', -1, 'Refunded', false, true),
           (4, 'failed_refund', 'refunds_failed', 1, 'Refunds that failed afterwards', false, false),
           (5, 'dispute', 'disputed', -1, 'Disputed', false, true),
           (6, 'won_back', 'won_back', 1, 'Won back', false, false),
           (7, 'kept', 'before_fees', 1, 'After refunds and disputes', true, true),
           (8, 'out', 'converted_out', -1, 'Converted to another currency', false, false),
           (9, 'in', 'converted_in', 1, 'Converted from other currencies', false, false),
           (10, 'own_fees', NULL, -1, 'Fees', false, false),
           (11, 'fees_apart', 'fees_apart', -1, 'Fees billed apart', false, false),
           (12, 'fees', 'fees', -1, NULL, false, false),
           (13, 'fees_returned', 'fees_returned', 1, 'Fees returned', false, false),
           (14, 'passed_on', 'passed_on', -1, 'Passed on', false, false),
           (15, 'net', 'net', 1, 'Net', true, true)
), sums AS (
    SELECT currency, place, member, sign, label, is_total, is_always OR count(amount) > 0 AS is_shown,
           CASE WHEN NOT is_total THEN coalesce(sum(count), 0) END AS count,
           coalesce(sum(amount), 0) AS amount
    FROM (SELECT DISTINCT currency FROM entries) c CROSS JOIN lines LEFT JOIN entries USING (currency, line)
    GROUP BY currency, place, member, sign, label, is_total, is_always
), by_currency AS (
    SELECT currency,
           json_object_agg(member, sign * amount ORDER BY place) FILTER (WHERE member IS NOT NULL) AS members,
           json_agg(json_build_object('label', label, 'count', count, 'amount', amount, 'is_total', is_total)
                    ORDER BY place) FILTER (WHERE label IS NOT NULL AND is_shown) AS lines
    FROM sums GROUP BY 1
)
SELECT json_build_object(
    'currencies', coalesce(json_object_agg(currency, members ORDER BY currency), '{}'),
    'charges_billed_apart', (SELECT coalesce(sum(count), 0) FROM groups WHERE kind = 'charge' AND fee = 0),
    'internal', json_build_object('lines', json_object_agg(currency, lines ORDER BY currency)))
FROM by_currency

-- name: books_payouts
-- A payout's listing has its own transaction too.
SELECT json_build_object('payouts', coalesce(json_agg(p ORDER BY arrival_date, id), '[]'))
FROM (SELECT id, currency, to_char(day, 'YYYY-MM-DD') AS arrival_date, status, is_automatic AS automatic,
             amount, ours, others, fees_apart, amount - ours - others AS difference
      FROM chargeonce.payouts_between(@since::timestamptz, @until::timestamptz) payout
      CROSS JOIN chargeonce.utc_day(arrives_at) day
      LEFT JOIN LATERAL (
          SELECT coalesce(sum(settled - fee) FILTER (WHERE kind <> 'fee'), 0) AS ours,
                 coalesce(sum(fee) FILTER (WHERE kind = 'fee'), 0) AS fees_apart,
                 (SELECT coalesce(sum(t.amount - t.fee), 0) FROM chargeonce.balance_transactions t
                  WHERE t.payout_id = payout.id AND t.payment_id IS NULL AND source_id <> payout.id) AS others
          FROM chargeonce.movements WHERE payout_id = payout.id) parts ON is_listed) p

-- name: books_gaps
-- Why the figures may still change. Stripe may show a transaction an hour late, and read_from has passed
-- the period's end once that cannot matter. Until then the ledger must know of none that is missing.
SELECT json_build_object(
    'complete', count(text) = 0, 'incomplete', coalesce(json_agg(text) FILTER (WHERE text IS NOT NULL), '[]'),
    'read_from', chargeonce.utc_text(min(covers_from)), 'read_until', chargeonce.utc_text(min(read_until)),
    'internal', json_build_object('begins_late', bool_or(covers_from > @since::timestamptz)))
FROM chargeonce.fee_reader, LATERAL (VALUES (CASE
    WHEN EXISTS (SELECT FROM chargeonce.standing_pauses WHERE cause = 'ledger_behind')
        THEN 'The ledger may have lost writes; see `chargeonce status`.'
    WHEN refused IS NOT NULL
        THEN (SELECT text FROM chargeonce.lapses WHERE cause = 'fees_unread')
    WHEN read_until IS NULL OR covers_from IS NULL
        THEN 'The movements have no dates yet. `chargeonce sync` reads them from Stripe.'
    WHEN must_survey
        THEN 'Payments were imported or recovered since Stripe''s balance was read. Run `chargeonce sync`.'
    WHEN @until::timestamptz > now()
        THEN 'The period has not ended.'
    WHEN read_until < @until OR read_from = covers_from
        THEN 'Stripe''s balance has not been read past the period''s end. Run `chargeonce sync`.'
    WHEN read_from >= @until THEN NULL
    WHEN EXISTS (SELECT FROM chargeonce.follower WHERE coalesce(booked_until < @until, true))
         OR EXISTS (SELECT FROM chargeonce.stripe_events WHERE NOT is_done AND happened_at < @until)
         OR EXISTS (SELECT FROM chargeonce.under_way() WHERE state <> 'processing' AND first_sent_at < @until)
         OR EXISTS (SELECT FROM chargeonce.movements WHERE learned_at >= read_from AND not_before < @until)
        THEN 'Stripe does not show all of the last movements yet, which may take an hour. Run `chargeonce sync` then.'
    ELSE (SELECT format('Stripe does not show the transfer or the application fee of %s yet. Run `chargeonce '
                        'sync` later; the wait ends 90 minutes after the period.', min(payment_id))
          FROM chargeonce.balance_transactions t
          WHERE follows IS NOT NULL AND payment_id IS NOT NULL AND at >= least(@since, read_from) AND at < @until
            AND followers > (SELECT count(*) FROM chargeonce.balance_transactions
                             WHERE follows = t.source_id AND follows <> ''
                               AND kind IN ('transfer', 'application_fee'))
          HAVING count(*) > 0)
    END), ((
    SELECT format('Stripe has yet to tell what is in %s. Run `chargeonce sync` later.', min(id))
    FROM chargeonce.payouts_between(@since, @until)
    WHERE is_automatic AND NOT is_listed AND status NOT IN ('failed', 'canceled')
    HAVING count(*) > 0))) gaps (text)
