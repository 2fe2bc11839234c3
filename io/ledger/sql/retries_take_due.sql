-- Marks up to $1 payments as tried, and gives their ids. One that came to no end is left for as
-- long as it has been due, from a minute to an hour, unless it was tried over $2 milliseconds ago.
-- Pauses keep payments waiting here, where the customer can still pay them. So does an attempt that
-- is open when the default changes.
UPDATE chargeonce.retries SET tried_at = now()
WHERE payment_id = ANY (ARRAY(
    SELECT payment_id FROM chargeonce.retries r
    WHERE least(due_at, new_default_at) <= now()
      AND (SELECT chargeonce.schedule()) IS NOT NULL AND NOT EXISTS (TABLE chargeonce.pauses)
      AND (tried_at IS NULL
           OR now() - tried_at > least(greatest(tried_at - least(due_at, new_default_at), '1 minute'),
                                       '1 hour', $2::bigint * interval '1 millisecond'))
      AND (SELECT state IN ('declined', 'rejected')
                  AND NOT EXISTS (SELECT FROM chargeonce.run_pauses
                                  WHERE NOT canceled AND run_id = p.run_id)
           FROM chargeonce.payments p WHERE id = r.payment_id)
    ORDER BY least(due_at, new_default_at) LIMIT $1 FOR UPDATE SKIP LOCKED))
RETURNING payment_id
