-- What the files of the run $1 list and the ledger lacks, in the columns of export.sql.
SELECT id, 'never_received', amount, NULL, currency, customer_id, $1::text,
       NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
FROM chargeonce.absent_from_run($1) WHERE state IS NULL
ORDER BY id COLLATE "C"
