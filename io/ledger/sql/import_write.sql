-- Carries out pg_temp.import_plan. $1 is the actor, $2 the note and $3 the usual endpoint.
-- An unknown row gets no request and no key_sent_at, so no worker ever sends it. No row gets an
-- idempotency key: a worker then completes it from its command, and until that has happened `retry`
-- refuses it, as it would not know the payment method.
INSERT INTO chargeonce.payments AS known
    (id, state, customer_id, amount, currency, stripe_id, endpoint,
     first_sent_at, last_sent_at, due_at, reason, detail, actor, note)
SELECT id, state, customer_id, amount, currency, stripe_id,
       CASE WHEN starts_with(stripe_id, 'pi_') THEN 'payment_intents'
            WHEN stripe_id IS NOT NULL THEN 'charges'
            WHEN state <> 'imported' THEN $3 END,
       doubted_at, doubted_at, doubted_at, 'imported', detail, $1, $2
FROM pg_temp.import_plan,
     LATERAL (SELECT CASE WHEN state IN ('unknown', 'processing') THEN now() END) t (doubted_at)
WHERE action IN ('insert', 'replace', 'name') ORDER BY id
ON CONFLICT (id) DO UPDATE
SET version = known.version + 1, state = excluded.state,
    -- Under its old number, a look-up would find our own decline and end the other system's doubt.
    attempt = known.attempt
              + (excluded.state IN ('unknown', 'processing')
                 AND known.state IN ('declined', 'rejected'))::integer,
    customer_id = coalesce(excluded.customer_id, known.customer_id),
    amount = coalesce(excluded.amount, known.amount),
    currency = coalesce(excluded.currency, known.currency),
    stripe_id = excluded.stripe_id, endpoint = coalesce(excluded.endpoint, known.endpoint),
    first_sent_at = coalesce(known.first_sent_at, excluded.first_sent_at),
    last_sent_at = coalesce(excluded.last_sent_at, known.last_sent_at),
    request = NULL, request_id = NULL, key_sent_at = NULL, owner = NULL, checks = 0,
    due_at = excluded.due_at, reason = excluded.reason, detail = excluded.detail,
    actor = excluded.actor, note = excluded.note
