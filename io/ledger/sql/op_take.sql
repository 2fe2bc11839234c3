-- Rows that were sent go first: their key window runs while a released backlog is worked off.
WITH sent AS (
    SELECT id FROM chargeonce.payments WHERE (first_sent_at IS NULL) = false AND due_at <= now()
    ORDER BY (first_sent_at IS NULL), due_at LIMIT $3 FOR UPDATE SKIP LOCKED
), unsent AS (
    SELECT id FROM chargeonce.payments WHERE (first_sent_at IS NULL) = true AND due_at <= now()
    ORDER BY (first_sent_at IS NULL), due_at LIMIT $3 - (SELECT count(*) FROM sent)
    FOR UPDATE SKIP LOCKED
), taken AS (
    UPDATE chargeonce.payments
    SET owner = $1, due_at = NULL, version = version + 1,
        state = CASE state WHEN 'sending' THEN 'unknown' ELSE state END
    WHERE id = ANY (ARRAY(TABLE sent UNION ALL TABLE unsent)) AND chargeonce.is_current()
    RETURNING *
), claim AS (
    INSERT INTO chargeonce.claims SELECT $1, $2, array_agg(id) FROM taken HAVING count(*) > 0
)
SELECT id, customer_id, amount, currency, state, version, attempt, stripe_id, run_id,
       payment_method, description, metadata, idempotency_key, checks, endpoint, api_version,
       request, used_method, reason, detail,
       CASE WHEN key_sent_at IS NULL THEN -1
            ELSE greatest(ceil(extract(epoch FROM clock_timestamp() - key_sent_at) * 1000), 0)
       END AS key_age_ms,
       floor(extract(epoch FROM first_sent_at) * 1000) AS first_sent_ms,
       floor(extract(epoch FROM released_at) * 1000) AS released_ms,
       EXISTS (SELECT FROM chargeonce.mismatches m
               WHERE m.payment_id = taken.id AND m.closed_at IS NULL) AS has_mismatch
FROM taken
