-- $1..$3 the checkpoints, $4 group, $5 worker. A ledger that lacks the worker may lack its work too.
INSERT INTO chargeonce.checkpoints AS c (group_id, topic, partition, position)
SELECT $4, * FROM unnest($1::text[], $2::integer[], $3::bigint[])
WHERE EXISTS (SELECT FROM chargeonce.workers WHERE id = $5) ORDER BY 2, 3
ON CONFLICT (group_id, topic, partition)
DO UPDATE SET position = greatest(c.position, excluded.position)
