-- Puts the changes $1 on the schedule, in the name of the decision $2, and counts them.
WITH unchanged AS MATERIALIZED (
    SELECT p FROM json_to_recordset($1::json) c (id text, version integer)
    JOIN chargeonce.payments p USING (id, version) FOR UPDATE OF p SKIP LOCKED
), added AS (
    SELECT count(*) FROM unchanged WHERE chargeonce.plan_retry(p)
)
UPDATE chargeonce.decisions SET payments = payments + count FROM added WHERE id = $2 RETURNING count
