-- $1 group, $2 topic, $3 partition, $4..$9 the checkpoint, $10 and $11 the position and the mark's
-- hash that it replaces. Returns no row when those have changed.
INSERT INTO chargeonce.checkpoints AS c (group_id, topic, partition, position, mark_kind,
                                         mark_offset, mark_hash, hold_below, skipped_below)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
ON CONFLICT (group_id, topic, partition) DO UPDATE
SET (position, mark_kind, mark_offset, mark_hash, hold_below, skipped_below) =
    ($4, $5, $6, $7, $8, $9)
WHERE (c.position, c.mark_hash) = ($10, $11)
RETURNING true
