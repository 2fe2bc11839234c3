-- Workers that still have no session say so again.
WITH outdated AS (
    DELETE FROM chargeonce.workers
    WHERE id IN (SELECT id FROM chargeonce.workers WHERE id < 0 FOR UPDATE SKIP LOCKED)
)
INSERT INTO chargeonce.workers (name, settings) VALUES ($1, $2) RETURNING id
