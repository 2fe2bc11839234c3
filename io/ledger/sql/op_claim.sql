-- The primary key is the guard. Key order keeps two workers' claims from deadlocking.
-- A payment with a place is parked, and comes due in that order. In a SELECT list, unnest()
-- streams; in FROM it would store each column first.
WITH inserted AS (
    INSERT INTO chargeonce.payments (
        id, state, customer_id, amount, currency, run_id, event_id, payment_method, description,
        metadata, stripe_options, idempotency_key, request, reason, need, endpoint, api_version,
        first_sent_at, last_sent_at, key_sent_at, due_at, owner)
    SELECT id, state, customer_id, amount, currency, run_id, event_id, payment_method, description,
           metadata, options, key, request, reason,
           CASE WHEN place > 0 THEN 'parked'::chargeonce.need END,
           s.endpoint, s.api_version, s.at, s.at, s.at, now() + place * interval '1 microsecond',
           CASE WHEN state IN ('queued', 'sending') AND place IS NULL THEN $16::bigint END
    FROM (SELECT unnest($1::text[]), unnest($2::chargeonce.state[]), unnest($3::text[]),
                 unnest($4::bigint[]), unnest($5::text[]), unnest($6::text[]), unnest($7::text[]),
                 unnest($8::text[]), unnest($9::text[]), unnest($10::text[]), unnest($11::text[]),
                 unnest($12::text[]), unnest($13::text[]), unnest($14::text[]),
                 unnest($15::integer[]))
         c (id, state, customer_id, amount, currency, run_id, event_id, payment_method, description,
            metadata, options, key, request, reason, place)
    LEFT JOIN (VALUES ($18::text, $19::text, now())) s (endpoint, api_version, at)
           ON c.state = 'sending'
    WHERE chargeonce.is_current()
    ORDER BY c.id COLLATE "C"
    ON CONFLICT (id) DO NOTHING
    RETURNING id
), claim AS (
    INSERT INTO chargeonce.claims SELECT $16, $17, array_agg(id) FROM inserted HAVING count(*) > 0
)
SELECT id FROM inserted
