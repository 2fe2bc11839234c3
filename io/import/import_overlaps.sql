-- What both systems have sent is not sent again, and the earlier one's charge stays on the books
-- until `resolve` settles it.
INSERT INTO chargeonce.mismatches (payment_id, stripe_id, detail)
SELECT id, stripe_id, 'an earlier system has charged it, and chargeonce has sent it too'
FROM pg_temp.import_plan WHERE action = 'overlap' AND state = 'succeeded' AND stripe_id IS NOT NULL
ON CONFLICT DO NOTHING;

SELECT chargeonce.stop_sending(array_agg(id)) FROM pg_temp.import_plan WHERE action = 'overlap';
