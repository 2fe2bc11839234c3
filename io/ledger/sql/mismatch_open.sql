INSERT INTO chargeonce.mismatches (payment_id, stripe_id, detail)
VALUES ($1, $2, 'succeeded at Stripe, but ' || $3 || ' in the ledger') ON CONFLICT DO NOTHING
