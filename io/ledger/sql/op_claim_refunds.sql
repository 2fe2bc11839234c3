INSERT INTO chargeonce.refunds (id, refund_of, asked, then_hold, state, reason, wake_at)
SELECT *, 'held', 'awaits_payment', now()
FROM unnest($1::text[], $2::text[], $3::bigint[], $4::text[]) r (id)
WHERE chargeonce.is_current()
ORDER BY r.id COLLATE "C"
ON CONFLICT (id) DO NOTHING
RETURNING id
