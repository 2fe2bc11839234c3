-- $1 worker, $2, $3 and $8 tallies, $4 and $5 claims that are still open, $6 and $7 a pause to set.
WITH tallies AS (
    INSERT INTO chargeonce.tallies AS t
    SELECT * FROM (VALUES ('duplicates', $2::bigint), ('tombstones', $3::bigint),
                          ('left_out', $8::bigint)) v (name, count)
    WHERE count > 0
    ON CONFLICT (name) DO UPDATE SET count = t.count + excluded.count
), claims AS (
    DELETE FROM chargeonce.claims WHERE worker = $1 AND number < $4 AND number <> ALL ($5::bigint[])
)
INSERT INTO chargeonce.pauses (cause, detail) SELECT $6, $7 WHERE $6::text IS NOT NULL
ON CONFLICT DO NOTHING
