INSERT INTO chargeonce.workers (name, settings) VALUES ($1, $2) RETURNING id
