SELECT id, problem
FROM pg_temp.import_plan, LATERAL (VALUES
    (completed > 1, format('the earlier system has %s COMPLETED records of it', completed)),
    (varies AND completed < 2, 'its records differ in customer, amount or currency'),
    (differs, format('the ledger knew it with other terms than %s, %s',
                     customer_id, chargeonce.money_text(amount, currency))),
    (action = 'overlap', format('chargeonce has sent it too (%s), so it may be charged twice',
                                known_state)),
    (action = 'double', format('the earlier system has charged it again: %s is %s',
                               stripe_id, state)),
    (action = 'canceled', format('it is canceled here, but the earlier system %s charged it',
                                 CASE state WHEN 'succeeded' THEN 'has' ELSE 'may have' END))
    ) problems (applies, problem)
WHERE applies
UNION ALL
SELECT id, format('the earlier system has charged it again: %s is %s', stripe_id, state)
FROM pg_temp.import_surplus
ORDER BY id
