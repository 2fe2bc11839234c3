INSERT INTO chargeonce.workers (name) VALUES ($1) RETURNING id
