-- Gives a row unless the command has arrived.
WITH added AS (
    INSERT INTO chargeonce.payments (id, state, actor, note) VALUES ($1, 'canceled', $2, $3)
    ON CONFLICT DO NOTHING RETURNING 1
)
UPDATE chargeonce.decisions SET payments = payments + 1 FROM added WHERE id = $4 RETURNING 1
