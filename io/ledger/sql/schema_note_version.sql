INSERT INTO chargeonce.migrations VALUES ($1)
