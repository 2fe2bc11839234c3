-- Follows op_record.sql, and books those of the refunds $1 that have succeeded. One that the books
-- know already takes the long way.
WITH made AS MATERIALIZED (
    SELECT * FROM chargeonce.refunds WHERE id = ANY ($1::text[]) AND state = 'succeeded'
), booked AS (
    INSERT INTO chargeonce.reversals (stripe_id, payment_id, paid_id, kind, amount, currency,
                                      created_at, read_at, needs_response, takes_money, status)
    SELECT stripe_id, refund_of, paid_id, 'refund', amount, currency, last_sent_at, last_sent_at,
           false, true, 'succeeded'
    FROM made
    ON CONFLICT (stripe_id) DO NOTHING RETURNING stripe_id
)
SELECT chargeonce.book_refund(r) FROM chargeonce.refunds r
WHERE id = ANY (ARRAY(SELECT id FROM made WHERE stripe_id NOT IN (TABLE booked)))
