SELECT unnest($1::bigint[]) EXCEPT SELECT id FROM chargeonce.dead_letters WHERE id = ANY ($1)
