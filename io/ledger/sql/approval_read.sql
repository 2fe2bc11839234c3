-- What awaits approval in run $1, with $2 only its refunds: a row for each kind and currency.
SELECT bulk_by IS NOT NULL, currency, count(*), least(sum(amount), 9223372036854775807),
       sum(sum(chargeonce.terms_hash(id, customer_id, amount, currency))) OVER (),
       coalesce(string_agg(DISTINCT bulk_by, ', '),
                (SELECT string_agg(role, ', ' ORDER BY role) FROM chargeonce.run_senders
                 WHERE run_id = $1))
FROM chargeonce.awaiting_approval($1, $2) GROUP BY 1, 2 ORDER BY 1, 2
