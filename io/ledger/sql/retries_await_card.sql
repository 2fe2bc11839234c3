-- The card of payment $1 may not be tried, for the reason $2. A retry that is not due yet stays
-- planned. Any change since it was taken has cleared tried_at.
UPDATE chargeonce.retries
SET stage = CASE WHEN due_at <= tried_at THEN 'waiting_for_customer' ELSE stage END,
    detail = CASE WHEN due_at <= tried_at THEN $2 ELSE detail END,
    due_at = CASE WHEN due_at > tried_at THEN due_at END, new_default_at = NULL, tried_at = NULL
WHERE payment_id = $1 AND tried_at IS NOT NULL
