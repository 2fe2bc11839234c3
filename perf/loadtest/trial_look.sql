-- The topic is new and has no transactions, so a partition's position counts its finished records.
SELECT (SELECT coalesce(sum(position), 0) FROM chargeonce.checkpoints),
       (SELECT count(lag) FROM chargeonce.workers),
       (SELECT count(*) FROM pg_stat_get_activity(NULL) a JOIN pg_database d ON d.oid = a.datid
        WHERE d.datname = current_database() AND a.state = 'active' AND a.pid <> pg_backend_pid()),
       (SELECT min(detail) FROM chargeonce.pauses)
