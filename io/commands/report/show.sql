-- The report of `show`.

-- name: show_find
-- The row to show for a payment's id, a refund's or one of Stripe's, or NULL. A refund whose payment the
-- ledger lacks is shown itself.
WITH named AS MATERIALIZED (
    SELECT coalesce((SELECT id FROM chargeonce.operations WHERE id = (SELECT chargeonce.id_named(@id))),
                    chargeonce.find_payment(@id))
)
SELECT to_json(coalesce((SELECT p.id FROM chargeonce.refunds r JOIN chargeonce.payments p ON p.id = r.refund_of
                         WHERE r.id = (TABLE named)),
                        (TABLE named)))

-- name: show_payment
-- That row, with everything that the ledger knows about it.
WITH payment AS (
    SELECT *, CASE WHEN chargeonce.is_charge(endpoint) THEN id ELSE substr(id, 2) END AS name,
           id || ARRAY(SELECT id FROM chargeonce.refunds WHERE refund_of = @id::text) AS own_ids
    FROM chargeonce.operations WHERE id = @id
), versions AS (
    SELECT version, at, state, attempt, stripe_id, request_id, reason, detail, actor, note, used_method
    FROM chargeonce.history WHERE payment_id = @id
    UNION ALL
    SELECT version, updated_at, state, attempt, stripe_id, request_id, reason, detail, actor, note,
           coalesce(used_method, payment_method)
    FROM payment
), unwritten AS (
    -- The first steps of the usual payment write no history.
    SELECT p.created_at, p.first_sent_at, p.first_sent_at > p.created_at AS was_queued,
           earliest.state <> 'sending' AS has_ended
    FROM payment p, (SELECT * FROM versions ORDER BY version LIMIT 1) earliest
    WHERE earliest.version > 1 AND earliest.reason IS DISTINCT FROM 'imported'
      AND earliest.state IN ('sending', 'succeeded', 'declined', 'rejected')
      AND p.first_sent_at IS NOT NULL
), history AS (
    SELECT * FROM versions
    UNION ALL
    SELECT 1, created_at, 'queued', 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL
    FROM unwritten WHERE was_queued
    UNION ALL
    SELECT 1 + was_queued::integer, first_sent_at, 'sending', 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL
    FROM unwritten WHERE has_ended
)
SELECT json_build_object(
    'id', name, 'state', state, 'amount', amount, 'currency', currency, 'customer_id', customer_id,
    'run_id', run_id, 'event_id', event_id, 'payment_method', payment_method,
    'used_method', coalesce(used_method, payment_method),
    'description', description, 'metadata', metadata::json, 'attempt', attempt,
    'idempotency_key', idempotency_key || CASE WHEN attempt > 1 THEN '-' || attempt ELSE '' END,
    'stripe_options', stripe_options::json,
    'endpoint', endpoint, 'stripe_id', stripe_id, 'request_id', request_id,
    'reason', reason, 'detail', detail, 'paused_at', chargeonce.utc_text(paused_at),
    'created_at', chargeonce.utc_text(created_at), 'updated_at', chargeonce.utc_text(updated_at),
    'first_sent_at', chargeonce.utc_text(first_sent_at),
    'last_sent_at', chargeonce.utc_text(last_sent_at), 'due_at', chargeonce.utc_text(due_at),
    'refunded', coalesce(refunded, 0), 'disputed', coalesce(disputed, 0), 'net', coalesce(net, 0),
    'collection', stage, 'next_retry_at', chargeonce.utc_text(next_retry_at),
    'reversals', (
        SELECT coalesce(json_agg(r ORDER BY at, stripe_id), '[]')
        FROM (SELECT chargeonce.utc_text(created_at) AS at, kind, stripe_id, paid_id, amount,
                     currency, status, reason, takes_money, needs_response, closed_as,
                     chargeonce.utc_text(CASE WHEN needs_response THEN respond_by END) AS respond_by
              FROM chargeonce.reversals WHERE payment_id = p.id) r),
    'refunds', (
        SELECT coalesce(json_agg(r ORDER BY at, refund_id), '[]')
        FROM (SELECT chargeonce.utc_text(created_at) AS at, refund_id, state,
                     stands_for AS amount, currency, stripe_id, reason, detail, idempotency_key,
                     chargeonce.utc_text(last_sent_at) AS last_sent_at,
                     chargeonce.utc_text(paused_at) AS paused_at
              FROM chargeonce.refunds, chargeonce.refund_amount(refunds)
              WHERE refund_of = p.id) r),
    'history', (
        SELECT json_agg(h ORDER BY version)
        FROM (SELECT version, chargeonce.utc_text(at) AS at, state, attempt, stripe_id, request_id,
                     reason, detail, actor, note, used_method FROM history) h),
    -- A subject is a list of ids, or "run ID" and perhaps a comma and more. A run's pause or cancellation
    -- also takes what arrives later. Where the ledger does not say whom a decision has changed, its
    -- subject and its time do.
    'decisions', (
        SELECT coalesce(json_agg(d ORDER BY at), '[]')
        FROM (SELECT chargeonce.utc_text(at) AS at, action, subject, payments, actor, role, note,
                     accepted, digest
              FROM chargeonce.decisions entry,
                   LATERAL (SELECT starts_with(subject, 'run ') IS TRUE,
                                   starts_with(subject || ',', 'run ' || p.run_id || ',') IS TRUE)
                       s (names_a_run, names_its_run)
              WHERE CASE
                  WHEN action = 'send' AND EXISTS (SELECT FROM chargeonce.decided WHERE decision = entry.id)
                      THEN at IN (SELECT sent_at FROM chargeonce.expected_payments WHERE id = p.id)
                  WHEN chargeonce.is_about_letters(action) OR (names_a_run AND NOT names_its_run) THEN false
                  WHEN names_its_run AND action IN ('pause', 'cancel') AND at <= p.created_at
                      THEN EXISTS (SELECT FROM history WHERE starts_with(reason, 'run_'))
                  WHEN action = 'approve' AND EXISTS (SELECT FROM chargeonce.decided WHERE decision = entry.id)
                      THEN EXISTS (SELECT FROM chargeonce.approved
                                   WHERE id = ANY (own_ids) AND decision = entry.id)
                  ELSE coalesce(
                      (SELECT bool_or(ids && own_ids) FROM chargeonce.decided WHERE decision = entry.id),
                      (NOT names_a_run AND strpos(' ' || subject || ' ', ' ' || p.name || ' ') > 0)
                      OR (names_its_run AND (payments > 0 OR at <= p.updated_at))
                      OR (at, actor) IN (SELECT at, actor FROM history)
                      OR (action, at) IN (SELECT 'refund', created_at FROM chargeonce.refunds
                                          WHERE refund_of = p.id)) END) d),
    'mismatches', (
        SELECT coalesce(json_agg(m ORDER BY at), '[]')
        FROM (SELECT chargeonce.utc_text(found_at) AS at, stripe_id, detail,
                     chargeonce.utc_text(closed_at) AS closed_at
              FROM chargeonce.mismatches
              WHERE payment_id = ANY (own_ids)) m),
    'conflicts', (
        SELECT coalesce(json_agg(c ORDER BY dead_letter), '[]')
        FROM (SELECT id AS dead_letter, chargeonce.utc_text(created_at) AS at, reason, closed_as
              FROM chargeonce.dead_letters WHERE payment_id = p.id) c))
FROM payment p
LEFT JOIN (SELECT refunded, disputed, net FROM chargeonce.net_amounts WHERE id = @id) amounts ON true
LEFT JOIN (SELECT stage, next_retry_at FROM chargeonce.collection WHERE id = @id) c ON true
