SELECT id, customer_id, amount, currency, state, version, attempt, stripe_id,
       customer_id IS NULL OR currency IS NULL OR idempotency_key IS NULL AS lacks_command
FROM chargeonce.payments
-- The subquery hides the array from the planner, which would estimate every element.
WHERE id = ANY ((SELECT $1::text[])::text[]) AND chargeonce.is_current()
