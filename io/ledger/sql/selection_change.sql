-- Makes the changes $1 (struct change) in the name of the actor $3, the note $4 and the decision $5.
-- A row must be at the version that was seen, or in one of the states $2. Answers with the number of
-- rows changed, and of those that were locked. The trigger makes open rows due.
-- With $6 the schedule asks, and the lock makes `policy unset` come wholly before this or after it.
-- The payment must still be on the schedule, which `reconcile --adopt` may have emptied.
WITH wanted AS MATERIALIZED (
    SELECT c.*, p.version AS present_version
    FROM json_to_recordset($1::json)
         c (id text, version integer, state chargeonce.state, reason text, detail text,
            releases boolean, waived_cap text, renews_key_window boolean, stripe_id text,
            starts_attempt boolean, payment_method text, used_method text),
         LATERAL (SELECT version, state FROM chargeonce.operations WHERE id = c.id OFFSET 0) p
    WHERE (p.version = c.version OR p.state = ANY ($2::chargeonce.state[]))
      AND (NOT $6 OR EXISTS (SELECT FROM chargeonce.policy WHERE key = 'retry-after' FOR SHARE)
                     AND EXISTS (SELECT FROM chargeonce.retries WHERE payment_id = c.id))
), locked AS MATERIALIZED (
    SELECT wanted.* FROM wanted,
         LATERAL (SELECT version FROM chargeonce.operations WHERE id = wanted.id
                  FOR UPDATE SKIP LOCKED) p
    WHERE p.version = wanted.present_version
), changed AS (
    UPDATE chargeonce.operations p
    SET state = c.state, reason = c.reason, detail = c.detail, advice = NULL,
        version = p.version + 1, owner = NULL, due_at = NULL, checks = 0, actor = $3, note = $4,
        released_at = CASE WHEN c.releases THEN now()
                           WHEN NOT c.starts_attempt THEN p.released_at END,
        waived = CASE WHEN c.waived_cap IS NULL THEN p.waived ELSE p.waived || c.waived_cap END,
        key_sent_at = CASE WHEN c.renews_key_window THEN now()
                           WHEN NOT c.starts_attempt THEN p.key_sent_at END,
        attempt = p.attempt + c.starts_attempt::integer,
        request = CASE WHEN NOT c.starts_attempt AND c.state <> 'succeeded' THEN p.request END,
        request_id = CASE WHEN NOT c.starts_attempt THEN p.request_id END,
        stripe_id = CASE WHEN NOT c.starts_attempt THEN coalesce(c.stripe_id, p.stripe_id) END,
        payment_method = CASE WHEN c.starts_attempt THEN c.payment_method ELSE p.payment_method END,
        used_method = CASE WHEN c.starts_attempt THEN c.used_method ELSE p.used_method END
    FROM locked c WHERE p.id = c.id
    RETURNING 1
), logged AS (
    UPDATE chargeonce.decisions SET payments = payments + (SELECT count(*) FROM changed)
    WHERE id = $5
)
SELECT count(*), (SELECT count(*) FROM wanted) - count(*) FROM changed
