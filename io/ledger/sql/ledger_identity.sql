SELECT name, id_scope FROM chargeonce.ledger
