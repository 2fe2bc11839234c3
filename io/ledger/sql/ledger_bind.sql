UPDATE chargeonce.ledger SET stripe_account = $1, stripe_live = $2
WHERE stripe_live IS NULL OR (stripe_live = $2 AND stripe_account IS NULL AND $1::text IS NOT NULL)
