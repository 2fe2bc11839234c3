SELECT stripe_id, used_method, reason, advice FROM chargeonce.history
WHERE payment_id = $1 AND state IN ('declined', 'rejected')
UNION
SELECT stripe_id, coalesce(used_method, payment_method), reason, advice FROM chargeonce.payments
WHERE id = $1 AND state IN ('declined', 'rejected')
