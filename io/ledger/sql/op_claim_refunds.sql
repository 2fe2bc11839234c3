-- `cancel refund:ID` ahead of the record has left a canceled payment of that name, with no command.
INSERT INTO chargeonce.refunds (id, refund_of, asked, then_hold, state, reason, wake_at, actor, note)
SELECT r.*, coalesce(ahead.state, 'held'), CASE WHEN ahead.state IS NULL THEN 'awaits_payment' END,
       now(), ahead.actor, ahead.note
FROM unnest($1::text[], $2::text[], $3::bigint[], $4::text[]) r (id)
LEFT JOIN LATERAL (SELECT state, actor, note FROM chargeonce.payments
                   WHERE id = substr(r.id, 2) AND state = 'canceled' AND amount IS NULL
                   OFFSET 0) ahead ON true
WHERE chargeonce.is_current()
ORDER BY r.id COLLATE "C"
ON CONFLICT (id) DO NOTHING
RETURNING id
