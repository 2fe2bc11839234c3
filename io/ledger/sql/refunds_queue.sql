-- Stores the new refunds that are queued or wait, in the name of the actor $1, the note $2 and the
-- decision $3. With $4 they are in bulk, and may need approval. Answers with their number.
WITH added AS (
    INSERT INTO chargeonce.refunds (
        id, refund_of, asked, of_second_charge, state, reason, customer_id, currency, run_id,
        amount, paid_id, paid_amount, due_at, wake_at, actor, note, bulk_by)
    SELECT id, refund_of, asked, second_id IS NOT NULL,
           CASE WHEN is_held THEN 'held' ELSE state END,
           CASE WHEN is_held THEN 'unapproved' ELSE reason END, customer_id, currency, run_id,
           CASE state WHEN 'queued' THEN amount END,
           CASE state WHEN 'queued' THEN paid_id ELSE second_id END,
           CASE state WHEN 'queued' THEN paid_amount ELSE second_amount END,
           CASE WHEN state = 'queued' AND NOT is_held THEN now() END, now(), $1, $2,
           CASE WHEN $4 THEN session_user END
    FROM judged,
         LATERAL (SELECT $4 AND state = 'queued' AND (SELECT chargeonce.approval_is_on())) a (is_held)
    WHERE fate = 'new' AND state IN ('queued', 'held')
    ORDER BY id
    ON CONFLICT (id) DO NOTHING
    RETURNING 1
), logged AS (
    UPDATE chargeonce.decisions SET payments = payments + (SELECT count(*) FROM added) WHERE id = $3
)
SELECT count(*) FROM added
