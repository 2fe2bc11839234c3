-- Opens every op's transaction. Statements are planned afresh each time, and always as index probes,
-- however stale the statistics of a table that grows by a million rows a minute.
SELECT set_config('chargeonce.worker', $1, true),
       set_config('enable_seqscan', 'off', true),
       set_config('enable_hashjoin', 'off', true),
       set_config('enable_mergejoin', 'off', true),
       set_config('jit', 'off', true),
       set_config('max_parallel_workers_per_gather', '0', true),
       CASE current_setting('synchronous_commit')
           WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
