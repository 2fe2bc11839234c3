-- Other workers retire one that is silent, so it waits long for no lock, and for no standby.
SELECT set_config('lock_timeout', '1s', true), set_config('synchronous_commit', 'local', true),
       chargeonce.end_stalled_ops(ARRAY[$1::bigint])
