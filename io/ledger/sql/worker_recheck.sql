-- Brings forward the next check of what is unknown or would come due within a minute or so. Every
-- row keeps the width of its waits.
UPDATE chargeonce.operations SET due_at = now(), version = version + 1
WHERE id = ANY (ARRAY(SELECT id FROM chargeonce.operations
                      WHERE due_at > now()
                        AND (state = 'unknown' OR due_at < now() + interval '70 seconds')
                      FOR UPDATE SKIP LOCKED))
