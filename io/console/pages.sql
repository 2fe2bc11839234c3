-- How the console's pages find rows. Their figures come from the commands' own statements.

-- name: pages_ids_of_run
-- A page of them, as the text of an SQL array. OFFSET 0 keeps the planner from walking the whole primary
-- key in the hope of meeting them early.
SELECT to_json(ARRAY(
    SELECT id FROM (SELECT id FROM chargeonce.payments
                    WHERE run_id = @run AND (@state::text IS NULL OR state::text = @state)
                      AND (@reason::text IS NULL OR reason = @reason)
                    OFFSET 0) selected
    ORDER BY id LIMIT @count::bigint OFFSET @skipped::bigint)::text)

-- name: pages_ids_of_customer
-- The same for a customer, with the newest first; the @told newest of all; and those on which something
-- may be owed. Finding them is the slowest part of the page, so it is done once.
WITH own AS MATERIALIZED (SELECT * FROM chargeonce.payments_of(@customer))
SELECT json_build_object(
    'listed', ARRAY(SELECT id FROM own
                    WHERE (@state::text IS NULL OR state::text = @state)
                      AND (@reason::text IS NULL OR reason = @reason)
                    ORDER BY created_at DESC, id COLLATE "C"
                    LIMIT @count::bigint OFFSET @skipped::bigint)::text,
    'latest', ARRAY(SELECT id FROM own ORDER BY created_at DESC, id COLLATE "C" LIMIT @told::bigint)::text,
    'unsettled', ARRAY(SELECT id FROM own
                       WHERE state <> 'succeeded'
                          OR EXISTS (SELECT FROM chargeonce.reversals WHERE payment_id = own.id))::text)

-- name: pages_payments
-- In the order of @ids.
SELECT coalesce(json_agg(p ORDER BY array_position(@ids::text[], id)), '[]')
FROM (SELECT id, customer_id, run_id, state, reason, amount, currency, metadata,
             chargeonce.utc_text(created_at) AS at
      FROM chargeonce.payments WHERE id = ANY (@ids)) p

-- name: pages_find_place
-- Where a text leads that names no payment: to a run, a customer, or the payment of a Charge or of a transaction.
SELECT json_build_object(
    'is_run', EXISTS (SELECT FROM chargeonce.known_runs WHERE run_id = @text)
              OR EXISTS (SELECT FROM chargeonce.run_expectations WHERE run_id = @text),
    'is_customer', EXISTS (SELECT FROM chargeonce.payments_of(@text)),
    'payment', CASE WHEN @text ~ '^(ch|py|txn)_' THEN (
        SELECT payment_id FROM chargeonce.balance_transactions
        WHERE @text IN (charge_id, id) AND payment_id IS NOT NULL LIMIT 1) END)

-- name: pages_search
-- The customers of the first @payments payments that fit, each with its latest among those. @ending is
-- how a ledger that scopes ids by customer ends the id of an order.
WITH found AS MATERIALIZED (
    SELECT id, customer_id, metadata, created_at FROM chargeonce.payments
    WHERE right(id, length(@ending::text)) = @ending OR metadata COLLATE "C" ~ @pattern
    LIMIT @payments::bigint
)
SELECT json_build_object('payments', (SELECT count(*) FROM found), 'customers', coalesce(json_agg(c), '[]'))
FROM (SELECT DISTINCT ON (customer_id) customer_id, id, metadata, chargeonce.utc_text(created_at) AS at
      FROM found ORDER BY customer_id, created_at DESC, id) c

-- name: pages_pauses
SELECT to_json(md5(coalesce(CASE WHEN @run::text IS NULL
                                 THEN (SELECT string_agg(p::text, '' ORDER BY cause) FROM chargeonce.pauses p)
                                 ELSE (SELECT s::text FROM chargeonce.run_states s WHERE run_id = @run) END, '')))

-- name: pages_awaiting_runs
-- The runs with something to approve, also before a worker has read them, and those whose approval was
-- interrupted before it had ended their holds. NULL stands for no run.
SELECT coalesce(json_agg(run_id ORDER BY run_id NULLS FIRST), '[]')
FROM (SELECT run_id FROM chargeonce.awaiting_approval(NULL, false, NULL)
      UNION
      SELECT run_id FROM chargeonce.operations WHERE state = 'held' AND reason = 'unapproved'
      UNION
      SELECT run_id FROM (SELECT DISTINCT run_id FROM chargeonce.run_expectations) sent
      WHERE EXISTS (SELECT FROM chargeonce.awaiting_approval(sent.run_id, false, NULL))) runs

-- name: pages_awaiting_without_run
SELECT coalesce(json_agg(CASE WHEN is_refund THEN substr(id, 2) ELSE id END), '[]')
FROM (SELECT id, is_refund FROM chargeonce.awaiting_approval(NULL, false, NULL) WHERE run_id IS NULL
      UNION
      SELECT id, NOT chargeonce.is_charge(endpoint) FROM chargeonce.operations
      WHERE run_id IS NULL AND state = 'held' AND reason = 'unapproved') waiting

-- name: pages_largest_awaiting
-- The @count largest of each kind in each currency.
SELECT coalesce(json_agg(json_build_object(
           'id', CASE WHEN is_refund THEN substr(id, 2) ELSE id END, 'customer_id', customer_id,
           'amount', amount, 'currency', currency, 'is_refund', is_refund,
           'metadata', (SELECT metadata FROM chargeonce.payments
                        WHERE id = coalesce((SELECT refund_of FROM chargeonce.refunds WHERE id = a.id), a.id)))
           ORDER BY is_refund, currency, place), '[]')
FROM (SELECT *, row_number() OVER (PARTITION BY is_refund, currency ORDER BY amount DESC, id) AS place
      FROM chargeonce.awaiting_approval(@run, false, @ids)) a
WHERE place <= @count::bigint
