-- $1 worker, $2 its lag, $3 whether to look for open work, which takes longer.
WITH lag AS (UPDATE chargeonce.workers SET lag = $2 WHERE id = $1 AND lag IS DISTINCT FROM $2)
SELECT floor(extract(epoch FROM clock_timestamp()) * 1000),
       (SELECT string_agg(detail, '; ' ORDER BY paused_at) FROM chargeonce.pauses),
       (SELECT has_imports FROM chargeonce.ledger),
       EXISTS (SELECT FROM chargeonce.payments
               WHERE (first_sent_at IS NULL) = ANY ('{f,t}'::boolean[]) AND due_at <= now()),
       $3 AND NOT EXISTS (SELECT FROM chargeonce.claims WHERE worker <> $1)
          AND NOT EXISTS (SELECT FROM chargeonce.payments
                          WHERE due_at IS NOT NULL AND (state = 'queued' OR checks = 0))
