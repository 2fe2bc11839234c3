-- What op_record.sql does for the usual outcome, a first send that has succeeded, at less cost.
-- Such a payment counts toward the same caps as before, which spares note_updated_usage its work.
WITH indexed AS (
    INSERT INTO chargeonce.stripe_ids
    SELECT -1, array_agg(hashtext(stripe_id)), $1 FROM (SELECT unnest($3)) r (stripe_id)
)
UPDATE chargeonce.payments p
SET version = p.version + 1, state = 'succeeded', owner = NULL, updated_at = now(),
    stripe_id = r.stripe_id, request_id = coalesce(r.request_id, p.request_id), request = NULL,
    reason = NULL, detail = NULL, advice = NULL, due_at = NULL, need = NULL
FROM (SELECT unnest($1), unnest($2::integer[]), unnest($3), unnest($4))
     r (id, version, stripe_id, request_id)
WHERE p.id = r.id AND p.version = r.version AND p.state = 'sending'
  AND (SELECT set_config('chargeonce.usage_is_noted', 'on', true) <> '')
  AND CASE WHEN p.xmax = 0 THEN true
           ELSE EXISTS (SELECT FROM chargeonce.payments WHERE id = p.id
                        FOR NO KEY UPDATE SKIP LOCKED) END
RETURNING p.id
