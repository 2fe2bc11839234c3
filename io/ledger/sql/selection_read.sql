-- The ids $1 in their order, with or without a row; if there are none, the oldest $5 payments in the
-- states $2, of the run $3 and with the reason $4; with $6 only those that have failed, and among
-- them those whose retry is on its way, for the rules to refuse; with $7 only those off the schedule.
-- $8 says whether to take payments, and $9 refunds, of which one that waits is only to be canceled.
-- With $10 the smallest of each currency come in turn, in place of the oldest.
SELECT id, version, state, reason, run_id, customer_id, currency, amount, payment_method, endpoint,
       stripe_id, floor(extract(epoch FROM now() - coalesce(last_sent_at, created_at)) * 1000),
       idempotency_key IS NOT NULL,
       idempotency_key IS NULL AND (SELECT bool_or(h.reason = 'imported')
                                    FROM chargeonce.history h WHERE h.payment_id = p.id),
       request IS NOT NULL,
       id IN (SELECT payment_id FROM chargeonce.mismatches WHERE closed_at IS NULL),
       attempt, coalesce(used_method, payment_method), advice,
       -- Whoever declared it not paid has answered for the charges until then.
       CASE reason WHEN 'not_paid' THEN ceil(extract(epoch FROM updated_at))
                   ELSE floor(extract(epoch FROM coalesce(last_sent_at, created_at))) END,
       r.is_due, r.has_new_default, (SELECT paid_id FROM chargeonce.refunds WHERE id = p.id),
       (SELECT chargeonce.approval_is_on()) AND state = 'held'
           AND chargeonce.lacks_approval(id, run_id, customer_id, amount, currency)
FROM (SELECT chargeonce.id_named(name) COLLATE "C" AS id, min(place) AS place
      FROM unnest($1::text[]) WITH ORDINALITY u (name, place) GROUP BY 1
      UNION ALL
      (SELECT id, row_number() OVER (
                  PARTITION BY CASE WHEN $10::boolean THEN currency END
                  ORDER BY CASE WHEN $10 THEN amount END, created_at, id) AS place
       FROM chargeonce.operations
       WHERE cardinality($1) = 0
         AND CASE WHEN chargeonce.is_charge(endpoint) THEN $8
                  ELSE $9 AND (NOT $8 OR reason IS DISTINCT FROM 'awaits_payment') END
         AND (state = ANY ($2::chargeonce.state[])
              OR ($6 AND state IN ('sending', 'unknown', 'processing')))
         AND ($3::text IS NULL OR run_id = $3) AND ($4::text IS NULL OR reason = $4)
         AND (NOT $6 OR attempt > 1 OR state IN ('declined', 'rejected'))
         AND NOT ($7 AND EXISTS (SELECT FROM chargeonce.retries WHERE payment_id = id))
       ORDER BY place, CASE WHEN $10 THEN currency END LIMIT nullif($5::bigint, 0))) chosen
LEFT JOIN chargeonce.operations p USING (id)
LEFT JOIN LATERAL (SELECT due_at <= now() AS is_due, new_default_at IS NOT NULL AS has_new_default
                   FROM chargeonce.retries WHERE payment_id = p.id OFFSET 0) r ON true
ORDER BY place
