-- name: canary_gone
-- The payments of @run that have got past its pause, also those that something else has held since.
SELECT json_build_object(
    'count', count(*),
    'are_well', bool_and(state IN ('succeeded', 'processing') AND NOT chargeonce.awaits_customer(state, reason)),
    'first', json_agg(json_build_object('id', id, 'customer_id', customer_id, 'amount', amount,
                                        'currency', currency, 'state', state, 'reason', reason,
                                        'stripe_id', stripe_id) ORDER BY id) FILTER (WHERE place <= @listed::bigint))
FROM (SELECT *, row_number() OVER (ORDER BY id) AS place FROM chargeonce.payments
      WHERE run_id = @run AND (state NOT IN ('held', 'canceled', 'imported')
                               OR (state = 'held' AND released_at IS NOT NULL AND reason <> 'run_paused'))) gone
