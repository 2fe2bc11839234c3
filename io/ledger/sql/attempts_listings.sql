-- Where money for payment $1 may be: endpoint and the Unix time of the first send.
-- Another system's charge shows among the Charges whichever API made it, and an imported doubt may
-- be of any age. A customer who had no card may have paid in another way, through the endpoint $2.
SELECT e.endpoint,
       CASE reason WHEN 'imported' THEN 0
       ELSE extract(epoch FROM coalesce(first_sent_at, created_at))::bigint END
FROM chargeonce.operations p,
     LATERAL (SELECT p.endpoint
              UNION SELECT endpoint FROM chargeonce.history WHERE payment_id = p.id
              UNION SELECT 'charges' WHERE p.reason IN ('imported', 'idempotency_error')
              UNION SELECT $2 WHERE p.reason = 'no_payment_method') e
WHERE id = $1 AND e.endpoint IS NOT NULL ORDER BY 1 DESC
