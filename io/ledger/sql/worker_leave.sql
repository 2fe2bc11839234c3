-- Other workers retire one that is silent, so it waits long for no lock, and for no standby.
-- The advisory lock lets end_stalled_ops find this transaction too, should it stall.
SELECT set_config('lock_timeout', '1s', true), set_config('synchronous_commit', 'local', true),
       chargeonce.end_stalled_ops(ARRAY[$1::bigint]),
       pg_advisory_xact_lock_shared($1)
