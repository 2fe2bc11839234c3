-- With the filter of dead_letters_list.sql.
SELECT code, count(*), count(*) FILTER (WHERE closed_as IS NULL) FROM chargeonce.dead_letters d
WHERE ($1::bigint[] IS NULL OR d.id = ANY ($1)) AND ($2::text IS NULL OR d.code = $2)
  AND ($3::text IS NULL OR d.run_id = $3) AND ($4 OR d.closed_as IS NULL)
GROUP BY code ORDER BY 2 DESC, code
