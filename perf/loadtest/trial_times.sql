-- $1 is when the first command was due, in Unix milliseconds by the database's clock; $2 is the
-- arrival rate, or 0 for a backlog. An outcome's updated_at is when its transaction began.
WITH outcomes AS MATERIALIZED (
    SELECT at_ms, at_ms - coalesce(position * 1000 / nullif($2::float8, 0), 0) AS took_ms
    FROM chargeonce.trial_payments JOIN chargeonce.payments USING (id),
         LATERAL (SELECT date_part('epoch', updated_at) * 1000 - $1::float8 AS at_ms) t
    WHERE state IN ('succeeded', 'declined', 'rejected')
), whole AS (
    SELECT percentile_disc('{0.5,0.9,0.99,0.999,1}'::float8[]) WITHIN GROUP (ORDER BY took_ms) AS p,
           greatest(ceil(max(at_ms) / 60 / 250) * 250, 250) AS step_ms, max(at_ms) AS end_ms
    FROM outcomes
), steps AS (
    SELECT floor(at_ms / step_ms)::integer AS step, count(*) AS count,
           percentile_disc('{0.5,0.99}'::float8[]) WITHIN GROUP (ORDER BY took_ms) AS p
    FROM outcomes, whole GROUP BY 1
)
SELECT json_build_object(
    'latency_ms', json_build_object('p50', round(p[1]::numeric, 2), 'p90', round(p[2]::numeric, 2),
        'p99', round(p[3]::numeric, 2), 'p999', round(p[4]::numeric, 2),
        'max', round(p[5]::numeric, 2)),
    'busiest_customer_payments',
        (SELECT coalesce(max(count), 0)
         FROM (SELECT count(*) FROM chargeonce.trial_charges GROUP BY customer) c),
    'timeline', (SELECT coalesce(json_agg(json_build_object(
            'seconds', (step + 1) * step_ms / 1000,
            'outcomes_per_second', round((coalesce(count, 0) * 1000 / step_ms)::numeric, 1),
            'p50_ms', round(s.p[1]::numeric, 2), 'p99_ms', round(s.p[2]::numeric, 2))
            ORDER BY step), '[]')
        FROM generate_series(0, floor(end_ms / step_ms)::integer) step
             LEFT JOIN steps s USING (step)))
FROM whole
