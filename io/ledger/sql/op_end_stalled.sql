-- $1 worker, $2 the silence in milliseconds after which one is dead.
SELECT chargeonce.end_stalled_ops(ARRAY(
    SELECT id FROM chargeonce.workers
    WHERE id <> $1 AND seen_at < now() - $2 * interval '1 millisecond'))
