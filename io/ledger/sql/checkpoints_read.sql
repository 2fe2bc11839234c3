-- $1 group.
SELECT topic, partition, position, mark_kind, mark_offset, mark_hash, hold_below, skipped_below
FROM chargeonce.checkpoints WHERE group_id = $1
