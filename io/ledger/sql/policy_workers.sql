-- The workers that were heard from in the last $1 milliseconds.
SELECT name, settings FROM chargeonce.workers
WHERE settings IS NOT NULL AND seen_at > now() - $1::bigint * interval '1 millisecond' ORDER BY id
