-- The payments of the run $1, in the states $2, last changed from $3 and before $4. A filter that
-- is NULL or empty passes all. With $5, what came back is added. The decimals are written by the
-- program, which knows the currencies.
SELECT id, state, amount AS amount_cents, NULL AS amount_decimal, currency, customer_id, run_id,
       stripe_id, reason, detail, attempt, event_id, description,
       chargeonce.utc_text(created_at) AS created_at,
       chargeonce.utc_text(last_sent_at) AS last_sent_at,
       chargeonce.utc_text(changed_at) AS updated_at,
       CASE WHEN $5 THEN coalesce(refunded, 0) END, CASE WHEN $5 THEN coalesce(disputed, 0) END,
       CASE WHEN NOT $5 THEN NULL
            WHEN state = 'succeeded' THEN amount - coalesce(refunded + disputed, 0) ELSE 0 END
FROM chargeonce.payments p
LEFT JOIN (SELECT * FROM chargeonce.reversed WHERE $5::boolean) r
       ON (r.payment_id, r.paid_id) = (p.id, p.stripe_id)
LEFT JOIN (SELECT payment_id, max(updated_at) AS reversed_at FROM chargeonce.reversals
           WHERE $5 GROUP BY 1) latest ON latest.payment_id = p.id,
     LATERAL (SELECT greatest(p.updated_at, reversed_at) AS changed_at) c
WHERE ($1::text IS NULL OR run_id = $1)
  AND (cardinality($2::chargeonce.state[]) = 0 OR state = ANY ($2))
  AND ($3::timestamptz IS NULL OR changed_at >= $3)
  AND ($4::timestamptz IS NULL OR changed_at < $4)
ORDER BY id
