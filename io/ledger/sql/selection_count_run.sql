SELECT count(*), count(*) FILTER (WHERE state IN ('sending', 'unknown', 'processing', 'succeeded'))
FROM chargeonce.payments WHERE run_id = $1
