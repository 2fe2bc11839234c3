-- $1 ids and $2 attempts that Stripe has seen.
SELECT count(DISTINCT s.id), min(s.id)
FROM unnest($1::text[], $2::integer[]) s (id, attempt)
LEFT JOIN chargeonce.operations p ON p.id = s.id
WHERE NOT chargeonce.knows_of_send(p.state, p.attempt + chargeonce.is_closed(p.state, p.reason)::integer,
                                   s.attempt)
