UPDATE chargeonce.payments SET due_at = now(), checks = 0, version = version + 1
WHERE id = ANY (ARRAY(SELECT id FROM chargeonce.payments
                      WHERE due_at IS NOT NULL AND checks > 0 FOR UPDATE SKIP LOCKED))
