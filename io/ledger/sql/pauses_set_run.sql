INSERT INTO chargeonce.run_pauses AS r (run_id, canceled, spares_refunds) VALUES ($1, $2, $2)
ON CONFLICT (run_id) DO UPDATE
SET canceled = r.canceled OR $2, spares_refunds = r.spares_refunds AND $2, paused_at = now()
