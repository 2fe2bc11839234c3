-- The methods of customer $1 on which a debit was disputed or returned.
SELECT DISTINCT coalesce(p.used_method, p.payment_method)
FROM chargeonce.reversals r,
     LATERAL (SELECT * FROM chargeonce.payments WHERE id = r.payment_id OFFSET 0) p
WHERE r.kind <> 'refund' AND p.customer_id = $1
  AND (r.kind = 'return' OR chargeonce.was_debit(p.id, p.attempt))
