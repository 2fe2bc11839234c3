SET LOCAL jit = off;
SET LOCAL work_mem = '64MB';
CREATE TEMPORARY TABLE import_rows ON COMMIT DROP AS
SELECT id, state, customer_id, amount, currency, stripe_id, detail FROM chargeonce.payments
WITH NO DATA;
