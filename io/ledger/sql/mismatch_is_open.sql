SELECT FROM chargeonce.mismatches WHERE payment_id = chargeonce.id_named($1) AND stripe_id = $2 AND closed_at IS NULL
