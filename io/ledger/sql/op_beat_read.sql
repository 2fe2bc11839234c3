-- $1 worker, $2 its lag, $3 the facts that it obeys, $4 whether to look for open work, which takes
-- longer, $5 its trouble, which began $6 milliseconds ago, $7 Stripe's latency. It follows
-- facts_read.sql, so that the schema is no older than the facts.
WITH me AS (
    UPDATE chargeonce.workers
    SET lag = $2, facts_version = $3, beats = beats + 1, latency_ms = nullif($7::integer, 0),
        lag_since = CASE WHEN lag = $2 THEN lag_since ELSE now() END, trouble = $5,
        trouble_since = CASE WHEN trouble = $5 THEN trouble_since
                             ELSE now() - $6 * interval '1 millisecond' END
    WHERE id = $1
), refunds AS MATERIALIZED (
    SELECT $4 AND chargeonce.hurry_refunds() AS are_ready
)
SELECT floor(extract(epoch FROM clock_timestamp()) * 1000),
       (SELECT max(version) FROM chargeonce.migrations),
       EXISTS (SELECT FROM chargeonce.operations WHERE need IN ('resend', 'send') AND due_at <= now())
           OR EXISTS (SELECT FROM chargeonce.lines
                      WHERE worker = $1
                         OR worker NOT IN (SELECT id FROM chargeonce.workers WHERE trouble IS NULL))
           OR are_ready OR EXISTS (SELECT FROM chargeonce.refunds WHERE wake_at <= now()),
       $4 AND NOT are_ready
          AND NOT EXISTS (SELECT FROM chargeonce.claims WHERE worker <> $1)
          AND NOT EXISTS (SELECT FROM chargeonce.operations
                          WHERE due_at IS NOT NULL AND (state = 'queued' OR checks = 0 OR due_at <=
                              (SELECT started_at FROM chargeonce.workers WHERE id = $1))),
       EXISTS (SELECT FROM chargeonce.operations
               WHERE need IN ('resend', 'follow_up') AND due_at <= now())
FROM refunds
