-- The rows of Stripe's payments $1, and whether each of those is recorded as a failure.
SELECT place, p.state, version, attempt, p.stripe_id, customer_id, amount, currency,
       CASE WHEN p.state IN ('declined', 'rejected') THEN
           p.stripe_id = seen.stripe_id
           OR EXISTS (SELECT FROM chargeonce.history h
                      WHERE h.payment_id = p.id AND h.stripe_id = seen.stripe_id
                        AND h.state IN ('declined', 'rejected')) END
FROM json_to_recordset($1::json) seen (place integer, id text, stripe_id text),
     LATERAL (SELECT * FROM chargeonce.payments WHERE id = seen.id OFFSET 0) p
