-- A payment that reached the ledger first under another run, or under none, stays there and will
-- never be in these books.
INSERT INTO chargeonce.run_expectations (run_id, currency, count, amount)
SELECT run_id, currency, count(*), sum(amount)
FROM chargeonce.expected_payments e
WHERE run_id = ANY ($1)
  AND NOT EXISTS (SELECT FROM chargeonce.payments p
                  WHERE p.id = e.id AND p.amount IS NOT NULL AND p.run_id IS DISTINCT FROM e.run_id)
GROUP BY run_id, currency
ON CONFLICT DO NOTHING
