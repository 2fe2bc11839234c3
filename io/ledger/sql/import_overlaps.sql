-- An earlier system's charge of what chargeonce has sent too, or has canceled, stays on the books
-- until `resolve` settles it.
INSERT INTO chargeonce.mismatches (payment_id, stripe_id, detail)
SELECT id, stripe_id, 'an earlier system has charged it, and '
       || CASE action WHEN 'overlap' THEN 'chargeonce has sent it too' ELSE 'it is canceled' END
FROM pg_temp.import_plan
WHERE action IN ('overlap', 'canceled') AND state = 'succeeded' AND stripe_id IS NOT NULL
ON CONFLICT DO NOTHING;

-- So does one that it has charged twice.
INSERT INTO chargeonce.mismatches (payment_id, stripe_id, detail)
SELECT id, stripe_id, 'an earlier system has charged it more than once'
FROM (SELECT id, stripe_id, state FROM pg_temp.import_plan WHERE action = 'double'
      UNION ALL SELECT id, stripe_id, state FROM pg_temp.import_surplus) doubles
WHERE state = 'succeeded' AND stripe_id IS NOT NULL
ON CONFLICT DO NOTHING;

-- A cancel that came before its command has no terms, and `resolve --paid` checks them.
UPDATE chargeonce.payments known
SET customer_id = given.customer_id, amount = given.amount, currency = given.currency,
    version = version + 1
FROM pg_temp.import_plan given
WHERE given.id = known.id AND action = 'canceled' AND known.customer_id IS NULL;

SELECT chargeonce.stop_sending(array_agg(id)) FROM pg_temp.import_plan WHERE action = 'overlap';
