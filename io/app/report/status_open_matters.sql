SELECT count(*) FILTER (WHERE state = 'unknown'), count(*) FILTER (WHERE state = 'held'),
       (SELECT count(*) FROM chargeonce.dead_letters WHERE closed_at IS NULL),
       (SELECT count(*) FROM chargeonce.mismatches WHERE closed_at IS NULL)
FROM chargeonce.payments WHERE state IN ('unknown', 'held')
