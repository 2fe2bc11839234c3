-- $1..$6 the checkpoints, $7 group, $8 worker. A ledger that lacks the worker may lack its work too.
-- A position and its mark change together, so a late write from an earlier topic shows as such.
INSERT INTO chargeonce.checkpoints AS c
    (group_id, topic, partition, position, mark_kind, mark_offset, mark_hash)
SELECT $7, * FROM unnest($1::text[], $2::integer[], $3::bigint[], $4::smallint[], $5::bigint[],
                         $6::bigint[])
WHERE EXISTS (SELECT FROM chargeonce.workers WHERE id = $8) ORDER BY 2, 3
ON CONFLICT (group_id, topic, partition) DO UPDATE
SET position = excluded.position, mark_kind = excluded.mark_kind,
    mark_offset = excluded.mark_offset, mark_hash = excluded.mark_hash
WHERE excluded.position >= c.position
