SELECT FROM chargeonce.ledger WHERE stripe_live IS NOT NULL
