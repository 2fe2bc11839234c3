-- Opens every op's transaction, and says whether it passes the fence. $1 worker, $2 the server that
-- it knows, $3 its heartbeats so far, $4 the version of the facts that the op was decided under,
-- $5 the milliseconds after which the worker has stopped waiting.
-- Statements are planned afresh each time, and always as index probes, however stale the statistics
-- of a table that grows by a million rows a minute.
SELECT set_config('enable_seqscan', 'off', true),
       set_config('enable_hashjoin', 'off', true),
       set_config('enable_mergejoin', 'off', true),
       set_config('jit', 'off', true),
       set_config('max_parallel_workers_per_gather', '0', true),
       set_config('lock_timeout', $5, true),
       CASE current_setting('synchronous_commit')
           WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END,
       chargeonce.open_op($1, $2, $3, $4) AS is_current
