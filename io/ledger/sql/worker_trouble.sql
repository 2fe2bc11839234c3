-- The worker named $1 has no session, for the trouble $2 with the detail $3. It holds nothing, so no
-- command waits for it to hear of new facts.
INSERT INTO chargeonce.workers AS w (id, name, facts_version, trouble, trouble_detail, trouble_since)
VALUES (-1 - abs(hashtext($1)::bigint), $1, 9223372036854775807, $2, $3, now())
ON CONFLICT (id) DO UPDATE
SET seen_at = now(), trouble = $2, trouble_detail = $3,
    trouble_since = CASE WHEN w.trouble = $2 THEN w.trouble_since ELSE now() END
