-- A write that loses leaves an entry in stripe_ids too, which does no harm. $16 says whether
-- any row is a refund.
WITH indexed AS (
    INSERT INTO chargeonce.stripe_ids
    SELECT -1, array_agg(coalesce(hashtext(stripe_id), 0)), $1::text[]
    FROM (SELECT unnest($4::text[])) r (stripe_id) HAVING count(stripe_id) > 0
)
UPDATE chargeonce.operations p
SET version = p.version + 1, state = r.state, owner = NULL, updated_at = now(),
    stripe_id = r.stripe_id, request_id = coalesce(r.request_id, p.request_id),
    amount = coalesce(r.amount, p.amount),
    reason = r.reason, detail = r.detail, advice = r.advice,
    checks = CASE WHEN is_followed THEN greatest(r.checks, 1) ELSE coalesce(r.checks, 0) END,
    due_at = now() + CASE
        -- A late resend replays an old answer, and the event of the outcome may have passed.
        WHEN is_followed AND (p.state = 'processing' OR p.key_sent_at > now() - interval '10 minutes')
        THEN (14 + random()) * interval '24 hours'
        ELSE r.due_in_ms * interval '1 millisecond'
             + coalesce(r.place, 0) * interval '1 microsecond' END,
    need = CASE WHEN r.place > 0 THEN 'parked'::chargeonce.need END,
    request = CASE WHEN r.state <> 'succeeded' THEN p.request END,
    key_sent_at = CASE WHEN r.forbid_resend IS NULL THEN p.key_sent_at END,
    actor = CASE WHEN r.state = p.state THEN p.actor END,
    note = CASE WHEN r.state = p.state THEN p.note END
FROM (SELECT unnest($1::text[]), unnest($2::integer[]), unnest($3::chargeonce.state[]),
             unnest($4::text[]), unnest($5::text[]), unnest($6::text[]), unnest($7::text[]),
             unnest($8::integer[]), unnest($9::bigint[]), unnest($10::boolean[]),
             unnest($11::text[]), unnest($12::integer[]), unnest($13::bigint[]),
             unnest($14::bigint[]))
     r (id, version, state, stripe_id, request_id, reason, detail, checks, due_in_ms, forbid_resend,
        advice, place, former_owner, amount),
     -- Events settle a debit. It is polled only if it stays open for longer than banks take.
     LATERAL (SELECT r.state = 'processing' AND r.stripe_id IS NOT NULL AND r.due_in_ms > 0
                     AND (SELECT chargeonce.debits_are_followed())) debit (is_followed)
WHERE p.id = r.id AND p.version = r.version AND ($16 OR chargeonce.is_charge(p.endpoint))
  -- A row that somebody has locked is passed over. Most were never locked, and need no asking.
  AND CASE WHEN p.xmax = 0 THEN true
           ELSE EXISTS (SELECT FROM chargeonce.operations
                        WHERE id = p.id AND ($16 OR chargeonce.is_charge(endpoint))
                        FOR NO KEY UPDATE SKIP LOCKED) END
  -- After a reconnect the ledger may have lost commits. It then counts versions a second time, so
  -- the owner must match too. And once that owner has been silent for $15 ms, another worker may
  -- have sent the row in what was lost, so it stays in doubt.
  AND (r.former_owner IS NULL OR p.owner = r.former_owner
       AND (p.state <> 'sending' OR r.state NOT IN ('queued', 'held')
            OR (SELECT seen_at >= now() - $15 * interval '1 millisecond'
                FROM chargeonce.workers WHERE id = p.owner)))
RETURNING p.id
