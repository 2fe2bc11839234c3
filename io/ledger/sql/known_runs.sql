-- One probe of the index for each run.
WITH RECURSIVE runs AS (
    SELECT max(run_id) AS run_id FROM chargeonce.payments
    UNION ALL
    SELECT (SELECT max(run_id) FROM chargeonce.payments WHERE run_id < runs.run_id)
    FROM runs WHERE run_id IS NOT NULL
)
SELECT run_id FROM (TABLE runs
                    UNION SELECT run_id FROM chargeonce.run_expectations
                    UNION SELECT run_id FROM chargeonce.dead_letters) known
WHERE run_id IS NOT NULL ORDER BY 1 DESC
