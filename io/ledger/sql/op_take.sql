-- $1 worker, $2 its claim, $3 how many to take for sending, $4 how many to follow up, $5 the key
-- window in milliseconds, $6 how many to unpark of a line, $7 the lines that are full,
-- $8 among how many of the first due rows to take those lines' too, for the worker to park them.
-- Resends go first: their key window runs while a released backlog is worked off.
WITH resends AS (
    SELECT id, need, due_at FROM chargeonce.operations
    WHERE need = 'resend' AND due_at <= now() AND key_sent_at > now() - $5 * interval '1 millisecond'
    ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED
), served AS (
    UPDATE chargeonce.lines SET worker = $1, served_at = now()
    WHERE chargeonce.is_current() AND customer_id = ANY (ARRAY(
        SELECT customer_id FROM chargeonce.lines
        WHERE customer_id <> ALL ($7::text[])
          AND (worker = $1
               OR worker NOT IN (SELECT id FROM chargeonce.workers WHERE trouble IS NULL))
        ORDER BY served_at LIMIT ($3 - (SELECT count(*) FROM resends) + 1) / 2
        FOR UPDATE SKIP LOCKED))
    RETURNING customer_id
), unparked AS (
    SELECT p.* FROM served, LATERAL (
        SELECT id, need, due_at FROM chargeonce.operations
        WHERE need = 'parked' AND customer_id = served.customer_id
        ORDER BY due_at LIMIT $6 FOR UPDATE SKIP LOCKED) p
), sends AS (
    SELECT id, need, due_at FROM chargeonce.operations
    WHERE need = 'send' AND due_at <= now() AND customer_id <> ALL ($7)
    ORDER BY due_at LIMIT $3 - (SELECT count(*) FROM resends) - (SELECT count(*) FROM served)
    FOR UPDATE SKIP LOCKED
), overflow AS (
    SELECT id, need, due_at FROM chargeonce.operations
    WHERE need = 'send' AND customer_id = ANY ($7) AND id = ANY (ARRAY(
        SELECT id FROM chargeonce.operations WHERE need = 'send' AND due_at <= now()
        ORDER BY due_at LIMIT $8))
    FOR UPDATE SKIP LOCKED
), expired AS (
    SELECT id, need, due_at FROM chargeonce.operations
    WHERE need = 'resend' AND due_at <= now() AND key_sent_at <= now() - $5 * interval '1 millisecond'
    ORDER BY due_at LIMIT $4 FOR UPDATE SKIP LOCKED
), follow_ups AS (
    SELECT id, need, due_at FROM chargeonce.operations WHERE need = 'follow_up' AND due_at <= now()
    ORDER BY due_at LIMIT $4 - (SELECT count(*) FROM expired) FOR UPDATE SKIP LOCKED
), taken AS (
    UPDATE chargeonce.operations p
    SET owner = $1, due_at = NULL, need = NULL, version = version + 1,
        state = CASE state WHEN 'sending' THEN 'unknown' ELSE state END
    FROM (TABLE resends UNION ALL TABLE unparked UNION ALL TABLE sends UNION ALL TABLE overflow
          UNION ALL TABLE expired UNION ALL TABLE follow_ups) due
    WHERE p.id = due.id AND chargeonce.is_current()
    RETURNING p.*, due.need AS had_need, due.due_at AS was_due_at
), claim AS (
    INSERT INTO chargeonce.claims SELECT $1, $2, array_agg(id) FROM taken HAVING count(*) > 0
)
SELECT id, customer_id, amount, currency, state, version, attempt, stripe_id, run_id,
       payment_method, description, metadata, idempotency_key, checks, endpoint, api_version,
       stripe_options, request, used_method, reason, detail,
       CASE WHEN key_sent_at IS NULL THEN -1
            ELSE greatest(ceil(extract(epoch FROM clock_timestamp() - key_sent_at) * 1000), 0)
       END AS key_age_ms,
       floor(extract(epoch FROM first_sent_at) * 1000) AS first_sent_ms,
       floor(extract(epoch FROM released_at) * 1000) AS released_ms,
       EXISTS (SELECT FROM chargeonce.mismatches m
               WHERE m.payment_id = taken.id AND m.closed_at IS NULL) AS has_mismatch,
       (SELECT chargeonce.approval_is_on()) AND state = 'queued'
           AND chargeonce.lacks_approval(id, run_id, customer_id, amount, currency) AS lacks_approval,
       had_need = 'parked' AS was_parked, refund.*
FROM taken
LEFT JOIN LATERAL (SELECT refund_of, asked = 0 AS is_rest, paid_id, paid_amount
                   FROM chargeonce.refunds
                   WHERE id = taken.id AND taken.endpoint = 'refunds' OFFSET 0) refund ON true
ORDER BY had_need, was_due_at, id
