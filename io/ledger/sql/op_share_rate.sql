-- A row for each limit, or none for a worker that was given up for dead.
SELECT shares[i]
FROM chargeonce.share_rates($1, $2, $3) shares, generate_subscripts($3::float8[], 1) i
WHERE shares IS NOT NULL ORDER BY i
