SELECT pg_advisory_xact_lock(hashtext('chargeonce.refunds'))
