SELECT id FROM chargeonce.operations WHERE stripe_id IN ($2, $3) AND id <> $1 LIMIT 1
