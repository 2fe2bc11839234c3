-- Returns a worker of group $2 on one of the topics $3, heard from in the last $5 milliseconds,
-- whose --where is not $4. If there is none, notes these for worker $1.
WITH other AS (
    SELECT name, conditions FROM chargeonce.workers
    WHERE kafka_group = $2 AND topics && $3::text[]
      AND NOT (conditions @> $4::text[] AND conditions <@ $4::text[])
      AND seen_at > now() - $5::bigint * interval '1 millisecond'
    LIMIT 1
), noted AS (
    UPDATE chargeonce.workers SET kafka_group = $2, topics = $3, conditions = $4
    WHERE id = $1 AND NOT EXISTS (SELECT FROM other)
)
SELECT name, array_to_string(conditions, ' --where ') FROM other
