-- Each failure of payment $1: its Stripe id, method, reason and advice; whether a bank declined it,
-- whether it was a debit, and its age.
SELECT stripe_id, used_method, reason, advice, state = 'declined', chargeonce.was_debit($1, attempt),
       floor(extract(epoch FROM now() - min(at)) * 1000)
FROM (SELECT stripe_id, used_method, reason, advice, state, attempt, at
      FROM chargeonce.history WHERE payment_id = $1
      UNION ALL
      SELECT stripe_id, coalesce(used_method, payment_method), reason, advice, state, attempt,
             updated_at
      FROM chargeonce.payments WHERE id = $1) versions
WHERE state IN ('declined', 'rejected')
GROUP BY stripe_id, used_method, reason, advice, state, attempt
