INSERT INTO chargeonce.mismatches (payment_id, stripe_id, detail)
SELECT * FROM unnest($1::text[], $2::text[], $3::text[]) ON CONFLICT DO NOTHING
