-- The payments of the run $1, in the states $2, last changed from $3 and before $4. A filter that
-- is NULL or empty passes all. amount_decimal is written by the program, which knows the currencies.
SELECT id, state, amount AS amount_cents, NULL AS amount_decimal, currency, customer_id, run_id,
       stripe_id, reason, detail, attempt, event_id, description,
       chargeonce.utc_text(created_at) AS created_at,
       chargeonce.utc_text(last_sent_at) AS last_sent_at,
       chargeonce.utc_text(updated_at) AS updated_at
FROM chargeonce.payments p
WHERE ($1::text IS NULL OR run_id = $1)
  AND (cardinality($2::chargeonce.state[]) = 0 OR state = ANY ($2))
  AND ($3::timestamptz IS NULL OR p.updated_at >= $3)
  AND ($4::timestamptz IS NULL OR p.updated_at < $4)
ORDER BY id
