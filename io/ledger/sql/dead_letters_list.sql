SELECT d.id, topic, partition, "offset", (extract(epoch FROM d.created_at) * 1000)::bigint, code,
       d.reason, closed_as, value, payment_id, d.run_id, customer_id, amount, currency,
       coalesce(headers, '')
FROM chargeonce.dead_letters d LEFT JOIN chargeonce.payments p ON p.id = d.payment_id
WHERE ($1::bigint[] IS NULL OR d.id = ANY ($1)) AND ($2::text IS NULL OR d.code = $2)
  AND ($3::text IS NULL OR d.run_id = $3) AND ($4 OR d.closed_as IS NULL)
ORDER BY d.id LIMIT nullif($5::bigint, 0)
