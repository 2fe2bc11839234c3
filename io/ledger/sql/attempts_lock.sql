SELECT pg_advisory_xact_lock(hashtext('chargeonce.resolve')),
       set_config('chargeonce.repair', CASE WHEN $1 THEN 'on' ELSE 'off' END, true)
