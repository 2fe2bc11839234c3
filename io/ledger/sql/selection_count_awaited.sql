-- How many payments of run $1 are yet to arrive, by its files or by its stated totals.
SELECT greatest(
    (SELECT count(*) FROM chargeonce.expected_payments e
     WHERE run_id = $1 AND NOT EXISTS (SELECT FROM chargeonce.payments WHERE id = e.id)),
    (SELECT sum(count) - (SELECT count(*) FROM chargeonce.payments WHERE run_id = $1)
     FROM chargeonce.run_expectations WHERE run_id = $1 HAVING bool_or(stated)))
