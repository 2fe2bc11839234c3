DELETE FROM chargeonce.retries WHERE payment_id = $1 AND tried_at IS NOT NULL
