UPDATE chargeonce.retries SET new_default_at = now(), tried_at = NULL
WHERE customer_id = $1 AND stage <> 'given_up'
