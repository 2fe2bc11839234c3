-- What is held for approval in run $1, with $2 only its refunds, in arrays of 2,000 ids.
SELECT array_agg(id)
FROM (SELECT id, row_number() OVER (ORDER BY created_at, id) / 2000 AS page
      FROM chargeonce.operations
      WHERE ($1::text IS NULL OR run_id = $1) AND NOT ($2 AND chargeonce.is_charge(endpoint))
        AND state = 'held' AND reason = 'unapproved') held
GROUP BY page ORDER BY page
