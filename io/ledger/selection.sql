-- The payments and refunds that a decision is about, and the changes that it makes.

-- name: selection_read
-- The ids in their order, with or without a row. If there are none, the oldest rows that the other
-- parameters take (struct selection and struct verb_scope), or with `spread` the smallest of each
-- currency in turn. Among the failed are those whose retry is on its way, for the rules to refuse.
SELECT id, version, state, reason, run_id, customer_id, currency, amount, payment_method, endpoint,
       stripe_id, chargeonce.split_of(stripe_options) AS split,
       CASE endpoint WHEN 'refunds' THEN (SELECT paid_id FROM chargeonce.refunds WHERE id = p.id) END
           AS paid_id,
       CASE WHEN endpoint = 'refunds' AND state > 'succeeded' THEN (
           SELECT min(later.refund_id)
           FROM chargeonce.refunds own JOIN chargeonce.refunds later USING (refund_of)
           WHERE own.id = p.id AND later.state <= 'queued' AND later.asked > 0
             AND later.created_at > own.updated_at) END AS replacement,
       floor(extract(epoch FROM now() - coalesce(last_sent_at, created_at)) * 1000) AS quiet_ms,
       idempotency_key IS NOT NULL AS has_command,
       idempotency_key IS NULL AND (SELECT bool_or(h.reason = 'imported') FROM chargeonce.history h
                                    WHERE h.payment_id = p.id) AS was_imported,
       request IS NOT NULL AS has_request,
       id IN (SELECT payment_id FROM chargeonce.mismatches WHERE closed_at IS NULL) AS has_mismatch,
       paused_at IS NOT NULL AS is_paused,
       (SELECT chargeonce.approval_is_on()) AND state = 'held'
           AND chargeonce.lacks_approval(id, run_id, customer_id, amount, currency, waived, stripe_options)
           AS lacks_approval,
       attempt, coalesce(used_method, payment_method) AS used_method, advice,
       state IN ('declined', 'rejected')
           AND chargeonce.is_renewed(customer_id, coalesce(used_method, payment_method), last_sent_at)
           AS is_method_renewed,
       -- Whoever declared it not paid has answered for the charges until then.
       CASE reason WHEN 'not_paid' THEN ceil(extract(epoch FROM updated_at))
           ELSE floor(extract(epoch FROM coalesce(last_sent_at, created_at))) END AS unpaid_since_s,
       r.is_due, r.has_new_default,
       count(*) FILTER (WHERE reason = 'maybe_paid')
           OVER (PARTITION BY CASE reason WHEN 'maybe_paid' THEN (customer_id, amount, currency) END)
           AS held_alike,
       -- A retry that is held without a noted charge is held for one, such as its own earlier attempt.
       CASE reason WHEN 'maybe_paid' THEN (
           SELECT CASE WHEN count(*) = 0 AND attempt > 1 THEN 1 ELSE count(*) - count(payment_id) END
           FROM chargeonce.charges_like(p.id, p.customer_id, p.amount, p.currency)) END AS other_charges
FROM (SELECT CASE WHEN @are_named::boolean THEN chargeonce.id_named(name) ELSE name END COLLATE "C" AS id,
             min(place) AS place
      FROM unnest(@ids::text[]) WITH ORDINALITY u (name, place) GROUP BY 1
      UNION ALL
      (SELECT id, row_number() OVER (
                  PARTITION BY CASE WHEN @spread::boolean THEN currency END
                  ORDER BY CASE WHEN @spread THEN amount END, created_at, id) AS place
       FROM chargeonce.operations
       WHERE cardinality(@ids) = 0
         -- A refund that waits for its payment is taken only where refunds alone are asked for.
         AND CASE WHEN chargeonce.is_charge(endpoint) THEN NOT @only_refunds::boolean
                  ELSE @only_refunds OR (@with_refunds AND reason IS DISTINCT FROM 'awaits_payment') END
         AND (state = ANY (@states::chargeonce.state[])
              OR (@only_failed AND state IN ('sending', 'unknown', 'processing'))
              OR (@with_waiting AND chargeonce.is_charge(endpoint)
                  AND chargeonce.awaits_customer(state, reason))
              OR (@with_dropped AND chargeonce.is_dropped(state, reason)))
         AND (@run::text IS NULL OR run_id = @run) AND (@reason::text IS NULL OR reason = @reason)
         AND (NOT @only_failed OR chargeonce.is_retry(attempt, account_refusals)
              OR state IN ('declined', 'rejected', 'canceled')
              OR @reason IN ('maybe_paid', 'account_limit', 'account_blocked')
              OR (chargeonce.is_charge(endpoint) AND chargeonce.awaits_customer(state, reason)))
         AND NOT (@only_unscheduled AND EXISTS (SELECT FROM chargeonce.retries WHERE payment_id = id))
       ORDER BY place, CASE WHEN @spread THEN currency END LIMIT nullif(@most::bigint, 0))) chosen
LEFT JOIN LATERAL (SELECT * FROM chargeonce.operations WHERE id = chosen.id LIMIT 1) p USING (id)
LEFT JOIN LATERAL (SELECT due_at <= now() AS is_due, new_default_at IS NOT NULL AS has_new_default
                   FROM chargeonce.retries WHERE payment_id = p.id OFFSET 0) r ON true
ORDER BY place

-- name: selection_change
-- Makes changes in the name of a decision. A row must be at the version that was seen, or in one of
-- the states that take the change at any version. Returns how many were written, and as JSON those
-- that must be tried again, as somebody had locked or just changed them.
--
-- A change that names the attempt in which its payment waited for the customer takes the row at any
-- version of that attempt. Unless it is paid, Stripe has canceled it, which is recorded first. Both
-- steps are one statement, so that the schedule cannot retry the decline in between.
--
-- Whoever retries a row or releases it from a cap is noted, and may not approve it.
-- With approval on, a release from a cap only asks for the waiver, and the row is held for that.
--
-- For the schedule, the lock makes `policy unset` come wholly before this or after it. The payment
-- must still be on the schedule, which `reconcile --adopt` may have emptied.
WITH wanted AS MATERIALIZED (
    SELECT c.id, p.version, p.amount, p.currency, item, c.is_repair,
           p.state = 'processing' AND waited_in IS NOT NULL AND c.columns ->> 'state' <> 'succeeded'
               AS declines_first,
           c.columns || jsonb_build_object('actor', @actor::text, 'note', @note::text)
               || CASE WHEN stamps = '{}' THEN '{}'
                       ELSE (SELECT jsonb_object_agg(name, now()) FROM unnest(stamps) name) END
               || CASE WHEN waived_cap IS NULL THEN '{}'
                       ELSE jsonb_build_object('waived', p.waived || waived_cap) END
               || CASE WHEN passes_cap OR (c.columns ? 'attempt' AND NOT @is_scheduled::boolean)
                       THEN jsonb_build_object('askers', p.askers || session_user::text) ELSE '{}' END
               || CASE WHEN passes_cap AND (SELECT chargeonce.approval_is_on())
                       THEN jsonb_build_object('state', 'held', 'reason', 'unapproved', 'detail', p.detail)
                       ELSE '{}' END AS columns
    FROM jsonb_array_elements(@changes::jsonb) item,
         jsonb_to_record(item)
             c (id text, version integer, columns jsonb, stamps text[], waived_cap text, passes_cap boolean,
                is_repair boolean, waited_in integer),
         LATERAL (SELECT * FROM chargeonce.operations WHERE id = c.id LIMIT 1) p
    WHERE (p.version = c.version OR p.state = ANY (@unfenced_states::chargeonce.state[])
           OR (p.attempt = waited_in AND p.state IN ('processing', 'declined')))
      AND (NOT @is_scheduled
           OR EXISTS (SELECT FROM chargeonce.policy WHERE key = 'retry-after' FOR SHARE)
              AND EXISTS (SELECT FROM chargeonce.retries WHERE payment_id = c.id))
), declined AS MATERIALIZED (
    SELECT unnest(chargeonce.write(ARRAY(
        SELECT (id, version, jsonb_build_object(
                   'state', 'declined', 'reason', 'canceled', 'checks', 0,
                   'detail', 'Its PaymentIntent was canceled while it waited for the customer.',
                   'actor', @actor::text, 'note', @note::text))::chargeonce.change
        FROM wanted WHERE declines_first)))
), written AS MATERIALIZED (
    SELECT unnest(ids) AS id
    FROM (SELECT chargeonce.write(
                     array_agg((id, version + declines_first::integer, columns)::chargeonce.change), is_repair)
          FROM wanted WHERE NOT declines_first OR id IN (TABLE declined) GROUP BY is_repair) batches (ids)
), logged AS (
    UPDATE chargeonce.decisions SET payments = payments + (SELECT count(*) FROM written)
    WHERE id = @decision
), counted AS (
    INSERT INTO chargeonce.decided
    SELECT @decision, count(*), sum(amount), currency, array_agg(id)
    FROM wanted WHERE (id IN (TABLE written)) IS TRUE GROUP BY currency
)
SELECT (SELECT count(*) FROM written) AS written, jsonb_agg(item) AS missed
FROM wanted WHERE id NOT IN (TABLE written)

-- name: selection_cancel_unseen
-- Leaves a canceled row for a command that is yet to come. A name such as refund:r1 could be a
-- payment's id as well, so it gets a row of each kind. Gives a row unless a command has arrived first;
-- the caller then rolls back.
WITH marks (id, columns) AS (
    SELECT @name::text, '{"state": "canceled"}'::jsonb
    WHERE NOT EXISTS (SELECT FROM chargeonce.payments WHERE id = @name AND state = 'canceled')
    UNION ALL
    SELECT @id::text, chargeonce.new_refund('', NULL, 'canceled', NULL) WHERE @id <> @name
), counted AS (
    INSERT INTO chargeonce.decided (decision, count, ids) VALUES (@decision::bigint, 1, ARRAY[@id, @name])
)
UPDATE chargeonce.decisions SET payments = payments + 1
WHERE id = @decision AND (
    SELECT count(*) = cardinality(chargeonce.write(array_agg(
        (id, 0, columns || jsonb_build_object('actor', @actor::text, 'note', @note::text))::chargeonce.change)))
    FROM marks)
RETURNING true

-- name: selection_count_run
SELECT count(*) AS payments,
       count(*) FILTER (WHERE state IN ('sending', 'unknown', 'processing', 'succeeded')) AS sent
FROM chargeonce.payments WHERE run_id = @run

-- name: selection_count_awaited
-- How many payments of the run are yet to arrive, by its files or by its stated totals.
SELECT greatest(
    (SELECT count(*) FROM chargeonce.expected_payments e
     WHERE run_id = @run AND NOT EXISTS (SELECT FROM chargeonce.payments WHERE id = e.id)),
    (SELECT sum(count) - (SELECT count(*) FROM chargeonce.payments WHERE run_id = @run)
     FROM chargeonce.run_expectations WHERE run_id = @run HAVING bool_or(stated)))
