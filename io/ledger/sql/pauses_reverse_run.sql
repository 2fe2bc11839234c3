WITH ended AS (
    DELETE FROM chargeonce.retries r USING chargeonce.payments p
    WHERE p.id = r.payment_id AND p.run_id = $1
)
INSERT INTO chargeonce.run_pauses (run_id, canceled, spares_refunds, is_reversed)
VALUES ($1, true, true, true)
ON CONFLICT (run_id) DO UPDATE
SET canceled = true, spares_refunds = true, is_reversed = true, paused_at = now()
