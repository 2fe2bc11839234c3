-- $1 worker, $2 the silence in milliseconds after which one is dead.
SELECT chargeonce.retire_dead_workers($1, $2 * interval '1 millisecond')
