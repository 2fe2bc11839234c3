-- $1 worker, $2 group, $3..$5 checkpoints, $6 and $7 tallies, $8 and $9 claims that are still open,
-- $10 and $11 a pause to set.
WITH checkpoints AS (
    INSERT INTO chargeonce.checkpoints AS c (group_id, topic, partition, position)
    SELECT $2, * FROM unnest($3::text[], $4::integer[], $5::bigint[]) ORDER BY 2, 3
    ON CONFLICT (group_id, topic, partition)
    DO UPDATE SET position = greatest(c.position, excluded.position)
), tallies AS (
    INSERT INTO chargeonce.tallies AS t
    SELECT * FROM (VALUES ('duplicates', $6::bigint), ('tombstones', $7::bigint)) v (name, count)
    WHERE count > 0
    ON CONFLICT (name) DO UPDATE SET count = t.count + excluded.count
), claims AS (
    DELETE FROM chargeonce.claims WHERE worker = $1 AND number < $8 AND number <> ALL ($9::bigint[])
)
INSERT INTO chargeonce.pauses (cause, detail) SELECT $10, $11 WHERE $10::text IS NOT NULL
ON CONFLICT DO NOTHING
