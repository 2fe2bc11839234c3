-- A queued row has never run, so its key window starts now. An unknown one keeps all but the time.
-- $7 whether any is a refund.
UPDATE chargeonce.operations p
SET version = p.version + 1, last_sent_at = now(), updated_at = now(),
    first_sent_at = coalesce(p.first_sent_at, now()),
    state = CASE p.state WHEN 'queued' THEN 'sending' ELSE p.state END,
    key_sent_at = CASE p.state WHEN 'queued' THEN now() ELSE p.key_sent_at END,
    reason = CASE WHEN p.state <> 'queued' THEN p.reason END,
    detail = CASE WHEN p.state <> 'queued' THEN p.detail END,
    endpoint = b.endpoint, api_version = b.api_version, request = b.request,
    used_method = b.used_method, actor = NULL, note = NULL
FROM unnest($1::text[], $2::integer[], $3::text[], $4::text[], $5::text[], $6::text[])
     b (id, version, endpoint, api_version, request, used_method)
WHERE p.id = b.id AND p.version = b.version AND chargeonce.is_current()
  AND ($7 OR chargeonce.is_charge(p.endpoint))
RETURNING p.id
