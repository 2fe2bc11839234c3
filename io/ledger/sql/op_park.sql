-- Opens the lines of the customers $1 for worker $2. The update locks a line that exists, so that
-- op_close_lines.sql cannot close it on payments that it does not see yet.
INSERT INTO chargeonce.lines AS l (customer_id, worker)
SELECT DISTINCT unnest($1::text[]), $2::bigint ORDER BY 1
ON CONFLICT (customer_id) DO UPDATE SET worker = l.worker
