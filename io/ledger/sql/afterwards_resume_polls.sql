-- Once events no longer settle debits, makes due up to $1 of the polls that were put off for them.
-- No other wait is as long. Gives a row if there were any.
WITH resumed AS (
    UPDATE chargeonce.payments SET due_at = now(), version = version + 1
    WHERE NOT (SELECT chargeonce.debits_are_followed()) AND id = ANY (ARRAY(
        SELECT id FROM chargeonce.payments
        WHERE need = 'follow_up' AND due_at > now() + interval '6 hours' AND state = 'processing'
        LIMIT $1 FOR UPDATE SKIP LOCKED))
    RETURNING 1
)
SELECT FROM resumed LIMIT 1
