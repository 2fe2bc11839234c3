WITH me AS (
    SELECT id, latency_ms FROM chargeonce.workers WHERE id = $1 FOR UPDATE
), noted AS (
    UPDATE chargeonce.last_latency SET latency_ms = me.latency_ms FROM me
    WHERE me.latency_ms IS NOT NULL
      AND EXISTS (SELECT FROM chargeonce.last_latency FOR UPDATE SKIP LOCKED)
)
SELECT chargeonce.retire_worker(id) FROM me
