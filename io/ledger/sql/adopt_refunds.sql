-- Rebuilds the refunds that bear the ledger's name. It follows adopt_rows.sql, which has stopped every
-- unfinished one, and the booking of what Stripe lists, which rows that know their Stripe id follow.
SET LOCAL chargeonce.repair = 'on';
SELECT chargeonce.lock_operations();
ANALYZE adoption;

CREATE TEMPORARY TABLE at_stripe ON COMMIT DROP AS
SELECT DISTINCT ON (l.refund_id)
       chargeonce.refund_row_id(l.refund_id) AS id, l.payment_id, l.stripe_id, l.amount, l.currency,
       to_timestamp(l.created_s) AS sent_at, paid.id AS paid_id, p.amount AS paid_amount,
       p.customer_id, p.run_id, coalesce(paid.id <> p.stripe_id, false) AS of_second_charge,
       CASE WHEN NOT l.takes_money THEN 'declined'
            WHEN l.status = 'succeeded' THEN 'succeeded'
            ELSE 'processing' END::chargeonce.state AS state,
       CASE WHEN NOT l.takes_money THEN coalesce(l.reason, l.status)
            ELSE nullif(l.status, 'succeeded') END AS reason
FROM listed_reversals l
     LEFT JOIN chargeonce.payments p ON p.id = l.payment_id
     LEFT JOIN chargeonce.reversals booked ON booked.stripe_id = l.stripe_id,
     coalesce(booked.paid_id, l.paid_id) paid (id)
WHERE l.refund_id IS NOT NULL
ORDER BY l.refund_id, l.takes_money DESC, l.created_s, l.stripe_id;
ANALYZE at_stripe;

WITH changed AS (
    UPDATE chargeonce.refunds r
    SET (state, stripe_id, amount, currency, paid_id, reason, customer_id, run_id)
      = (w.state, w.stripe_id, w.amount, w.currency, w.paid_id, w.reason, w.customer_id, w.run_id),
        version = version + 1, paid_amount = coalesce(r.paid_amount, w.paid_amount), request = NULL,
        first_sent_at = least(r.first_sent_at, w.sent_at), key_sent_at = NULL, owner = NULL,
        last_sent_at = greatest(r.last_sent_at, w.sent_at), checks = 0, due_at = NULL,
        detail = a.detail, actor = a.actor, note = a.note
    FROM at_stripe w, adoption a
    WHERE r.id = w.id AND r.refund_of = w.payment_id AND r.stripe_id IS NULL
    RETURNING r.id, r.stripe_id
), closed AS (
    UPDATE chargeonce.mismatches SET closed_at = now()
    WHERE (payment_id, stripe_id) IN (TABLE changed) AND closed_at IS NULL
)
UPDATE adoption SET corrected = (SELECT count(*) FROM changed);

WITH added AS (
    INSERT INTO chargeonce.refunds (
        id, refund_of, state, stripe_id, amount, currency, paid_id, paid_amount, of_second_charge,
        customer_id, run_id, reason, api_version, created_at, first_sent_at, last_sent_at, due_at,
        detail, actor, note)
    SELECT id, payment_id, state, stripe_id, amount, currency, paid_id, paid_amount,
           of_second_charge, customer_id, run_id, reason, api_version, sent_at, sent_at, sent_at,
           CASE state WHEN 'processing' THEN now() END, detail, actor, note
    FROM adoption, at_stripe
    ON CONFLICT DO NOTHING RETURNING 1)
UPDATE adoption SET added = (SELECT count(*) FROM added);

ANALYZE chargeonce.refunds;
