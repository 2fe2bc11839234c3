INSERT INTO chargeonce.ledger (name, id_scope) VALUES ($1, $2)
