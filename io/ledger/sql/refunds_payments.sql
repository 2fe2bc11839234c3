-- The customer and the currency of each of the payments $1, in their order.
SELECT p.customer_id, p.currency
FROM unnest($1::text[]) WITH ORDINALITY wanted (id, place)
LEFT JOIN LATERAL (SELECT * FROM chargeonce.payments WHERE id = wanted.id OFFSET 0) p ON true
ORDER BY place
