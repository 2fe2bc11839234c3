-- The payment that $1 names, by its id, its Stripe id, or that of a second charge; whether it is
-- the last; and the payment's own Stripe id.
SELECT id, false, stripe_id FROM chargeonce.payments WHERE id = $1
UNION ALL
SELECT p.id, true, p.stripe_id
FROM chargeonce.mismatches m JOIN chargeonce.payments p ON p.id = m.payment_id
WHERE m.stripe_id = $1 AND (p.stripe_id, p.state) IS DISTINCT FROM ($1, 'succeeded')
  AND (closed_at IS NULL
       OR EXISTS (SELECT FROM chargeonce.refunds WHERE refund_of = p.id AND paid_id = $1))
UNION ALL
SELECT id, false, stripe_id FROM chargeonce.payments
WHERE id = (SELECT chargeonce.find_payment($1) WHERE $1 ~ '^(pi|ch|py)_') AND stripe_id = $1
LIMIT 1
