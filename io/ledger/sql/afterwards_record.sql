-- Writes the outcomes $1, each at its row's version. It waits for no row, so no worker's statement
-- runs into a deadlock with it. A mismatch ends when its payment becomes the row's own.
WITH locked AS MATERIALIZED (
    SELECT DISTINCT ON (c.id) c.*
    FROM json_to_recordset($1::json)
         c (place integer, id text, version integer, state chargeonce.state, stripe_id text,
            reason text, detail text, advice text, method text),
         LATERAL (SELECT version FROM chargeonce.payments WHERE id = c.id
                  FOR UPDATE SKIP LOCKED) p
    WHERE p.version = c.version
), changed AS (
    UPDATE chargeonce.payments p
    SET version = p.version + 1, state = c.state, stripe_id = c.stripe_id, updated_at = now(),
        reason = nullif(c.reason, ''), detail = nullif(c.detail, ''), advice = nullif(c.advice, ''),
        used_method = CASE WHEN c.method IN ('', p.payment_method) THEN p.used_method
                           ELSE c.method END,
        request = CASE WHEN c.state <> 'succeeded' THEN p.request END,
        owner = NULL, due_at = NULL, checks = 0, actor = NULL, note = NULL
    FROM locked c WHERE p.id = c.id AND p.id = ANY (ARRAY(SELECT id FROM locked))
    RETURNING c.place, p.id, p.stripe_id, p.state = 'succeeded' AS is_paid
), closed AS (
    UPDATE chargeonce.mismatches m SET closed_at = now() FROM changed c
    WHERE (m.payment_id, m.stripe_id) = (c.id, c.stripe_id) AND is_paid AND closed_at IS NULL
)
SELECT place, is_paid FROM changed
