UPDATE chargeonce.dead_letters SET closed_as = $2, closed_at = now() WHERE id = ANY ($1)
