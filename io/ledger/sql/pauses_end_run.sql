DELETE FROM chargeonce.run_pauses WHERE run_id = $1 AND (NOT canceled OR $2)
