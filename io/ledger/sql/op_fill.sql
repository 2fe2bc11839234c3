-- Completes rows that were made before their command was seen: canceled, imported or adopted.
-- Whoever loses a race for one reads it again, and compares.
UPDATE chargeonce.payments p
SET customer_id = c.customer_id, amount = c.amount, currency = c.currency,
    run_id = coalesce(p.run_id, c.run_id), event_id = coalesce(p.event_id, c.event_id),
    payment_method = coalesce(p.payment_method, c.payment_method),
    description = coalesce(p.description, c.description),
    metadata = coalesce(p.metadata, c.metadata),
    stripe_options = coalesce(p.stripe_options, c.options),
    idempotency_key = coalesce(p.idempotency_key, c.idempotency_key),
    owner = NULL, version = p.version + 1
FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[], $5::text[], $6::text[], $7::text[],
            $8::text[], $9::text[], $10::text[], $11::text[], $12::text[])
     c (id, state, customer_id, amount, currency, run_id, event_id, payment_method, description,
        metadata, options, idempotency_key)
WHERE p.id = c.id AND chargeonce.is_current()
  AND (p.customer_id IS NULL OR p.currency IS NULL OR p.idempotency_key IS NULL)
  AND (coalesce(p.customer_id, c.customer_id), coalesce(p.amount, c.amount),
       coalesce(p.currency, c.currency)) = (c.customer_id, c.amount, c.currency)
RETURNING p.id
