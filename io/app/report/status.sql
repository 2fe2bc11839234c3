-- The report of docs/reports.md, as far as the ledger knows it. $1 is a run, or NULL for everything.
-- $2 is WORKER_DEAD_MS. It takes one pass over the payments and one snapshot.
WITH groups AS (
    SELECT state, currency, CASE WHEN state <> 'succeeded' THEN reason END AS reason,
           count(*) AS count, coalesce(sum(amount), 0) AS amount,
           min(created_at) AS first_at, max(updated_at) AS last_at,
           count(*) FILTER (WHERE last_sent_at > now() - interval '10 seconds') AS recent,
           min(last_sent_at) FILTER (WHERE last_sent_at > now() - interval '10 seconds') AS recent_at,
           sum(hashtextextended(id, amount)) FILTER (WHERE $1::text IS NOT NULL) AS checksum
    FROM chargeonce.payments WHERE $1 IS NULL OR run_id = $1 GROUP BY 1, 2, 3
), by_state AS (
    SELECT state, currency, sum(count) AS count, sum(amount) AS amount FROM groups GROUP BY 1, 2
), live AS (
    SELECT * FROM chargeonce.workers WHERE seen_at > now() - $2::bigint * interval '1 millisecond'
), expected AS (
    SELECT currency, count, amount FROM chargeonce.run_expectations WHERE run_id = $1
), received AS (
    SELECT currency, sum(count) AS count, sum(amount) AS amount
    FROM groups WHERE currency IS NOT NULL GROUP BY 1
), absent AS (
    -- Equal totals may hide a missing payment behind an unexpected one, so the ids decide. Matching
    -- them is slow, and is left out while the run is plainly moving or the checksums agree.
    SELECT currency, state, count(*) AS count, sum(amount) AS amount
    FROM chargeonce.absent_from_run($1)
    WHERE (SELECT CASE WHEN bool_or(state IN ('queued', 'sending')) THEN false
                       ELSE sum(checksum) IS DISTINCT FROM
                            (SELECT sum(hashtextextended(id, amount))
                             FROM chargeonce.expected_payments WHERE run_id = $1) END
           FROM groups)
    GROUP BY 1, 2
), parts AS (
    SELECT currency, measure, sum(expected) AS expected, sum(received) AS received,
           sum(elsewhere) AS elsewhere, sum(unseen) AS unseen
    FROM (SELECT currency, count, amount, 1 AS part FROM expected
          UNION ALL SELECT currency, count, amount, 2 FROM received
          UNION ALL SELECT currency, count, amount, CASE WHEN state IS NULL THEN 4 ELSE 3 END
                    FROM absent) sources,
         LATERAL (VALUES ('count', count), ('amount', amount)) measures (measure, value),
         LATERAL (SELECT value * (part = 1)::int AS expected, value * (part = 2)::int AS received,
                         value * (part = 3)::int AS elsewhere, value * (part = 4)::int AS unseen) p
    WHERE EXISTS (SELECT FROM expected) GROUP BY 1, 2
), books AS (
    SELECT currency, place, line, json_object_agg(measure, value ORDER BY measure DESC) AS total
    FROM parts,
         greatest(expected - received - elsewhere, unseen) AS missing,
         LATERAL (VALUES (1, 'expected', expected), (2, 'received', received),
                         (3, 'elsewhere', elsewhere), (4, 'never_received', missing),
                         (5, 'unexpected', received + elsewhere + missing - expected))
             lines (place, line, value)
    GROUP BY 1, 2, 3
)
SELECT json_build_object(
    'at', chargeonce.utc_text(now()),
    'ledger', (SELECT name FROM chargeonce.ledger),
    'live', (SELECT stripe_live FROM chargeonce.ledger),
    'run', $1,
    'payments', (SELECT coalesce(sum(count), 0) FROM groups),
    'first_at', (SELECT chargeonce.utc_text(min(first_at)) FROM groups),
    'last_at', (SELECT chargeonce.utc_text(max(last_at)) FROM groups),
    'states', (
        SELECT json_object_agg(name, (
            SELECT json_build_object(
                'count', coalesce(sum(count), 0),
                'amounts', coalesce(json_object_agg(currency, amount ORDER BY currency)
                                    FILTER (WHERE currency IS NOT NULL), '{}'),
                'counts', coalesce(json_object_agg(currency, count ORDER BY currency)
                                   FILTER (WHERE currency IS NOT NULL), '{}'))
            FROM by_state WHERE state = name) ORDER BY name)
        FROM unnest(enum_range(NULL::chargeonce.state)) name),
    'reasons', (
        SELECT coalesce(json_agg(r ORDER BY state, count DESC, reason, currency), '[]')
        FROM (SELECT state, reason, currency, count, amount FROM groups
              WHERE reason IS NOT NULL) r),
    'books', (
        SELECT json_object_agg(currency, lines ORDER BY currency)
        FROM (SELECT currency, json_object_agg(line, total ORDER BY place) AS lines
              FROM books GROUP BY 1) b),
    'open', (
        SELECT coalesce(sum(count), 0)
        FROM (SELECT state, count FROM groups UNION ALL SELECT state, count FROM absent) s
        WHERE state IN ('held', 'queued', 'sending', 'unknown', 'processing')),
    'dead_letters', (SELECT count(*) FROM chargeonce.dead_letters
                     WHERE closed_at IS NULL AND ($1 IS NULL OR run_id = $1)),
    'dead_letters_without_run', (SELECT count(*) FROM chargeonce.dead_letters
                                 WHERE closed_at IS NULL AND run_id IS NULL),
    'mismatches', (
        SELECT count(*) FROM chargeonce.mismatches WHERE closed_at IS NULL
        AND ($1 IS NULL OR (SELECT run_id FROM chargeonce.payments WHERE id = payment_id) = $1)),
    'duplicates', (SELECT coalesce(sum(count), 0) FROM chargeonce.tallies WHERE name = 'duplicates'),
    'tombstones', (SELECT coalesce(sum(count), 0) FROM chargeonce.tallies WHERE name = 'tombstones'),
    'left_out', (SELECT coalesce(sum(count), 0) FROM chargeonce.tallies WHERE name = 'left_out'),
    'pauses', (
        SELECT coalesce(json_agg(p ORDER BY since), '[]')
        FROM (SELECT cause, detail, chargeonce.utc_text(paused_at) AS since
              FROM chargeonce.pauses) p),
    'paused_runs', (
        SELECT coalesce(json_agg(p ORDER BY since), '[]')
        FROM (SELECT run_id AS run, canceled, chargeonce.utc_text(paused_at) AS since
              FROM chargeonce.run_pauses WHERE $1 IS NULL OR run_id = $1) p),
    'workers', (
        SELECT coalesce(json_agg(w ORDER BY since), '[]')
        FROM (SELECT name, chargeonce.utc_text(started_at) AS since, lag FROM live) w),
    'lag', (SELECT sum(lag) FROM live HAVING count(lag) = count(*)),
    'rate', (SELECT round(coalesce(sum(recent), 0)
                          / greatest(extract(epoch FROM now() - min(recent_at)), 1), 1)
             FROM groups))
