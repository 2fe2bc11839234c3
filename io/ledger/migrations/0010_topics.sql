-- A checkpoint names a record of the log that it was counted in (core/payment/position.h).
ALTER TABLE chargeonce.checkpoints
    ADD mark_kind     smallint NOT NULL DEFAULT 0 CHECK (mark_kind BETWEEN 0 AND 3),
    ADD mark_offset   bigint NOT NULL DEFAULT 0,
    ADD mark_hash     bigint NOT NULL DEFAULT 0,
    ADD skipped_below bigint NOT NULL DEFAULT 0;  -- passed over by `resume --accept-offsets`

-- The decision's note has the offset, as in "payments partition 3 goes on at offset 80 and never".
UPDATE chargeonce.checkpoints c SET skipped_below = skipped.below
FROM (SELECT subject, m[1] AS topic, m[2] AS partition, max(m[3]::bigint) AS below
      FROM chargeonce.decisions,
           regexp_matches(note, '(\S+) partition (\d+) goes on at offset (\d{1,18}) and never', 'g') m
      WHERE action = 'accept-offsets' GROUP BY 1, 2, 3) skipped
WHERE (c.group_id, c.topic, c.partition::text) = (skipped.subject, skipped.topic, skipped.partition);
