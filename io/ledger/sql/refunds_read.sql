SELECT line, id, refund_of, fate, state, reason, amount, currency, amount_left, payment_state,
       asked = 0
FROM judged ORDER BY line, refund_of
