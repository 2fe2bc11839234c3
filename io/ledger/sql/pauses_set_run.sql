INSERT INTO chargeonce.run_pauses AS r (run_id, canceled) VALUES ($1, $2)
ON CONFLICT (run_id) DO UPDATE SET canceled = r.canceled OR $2, paused_at = now()
