SELECT chargeonce.retire_worker(id)
FROM (SELECT id FROM chargeonce.workers WHERE id = $1 FOR UPDATE) me
