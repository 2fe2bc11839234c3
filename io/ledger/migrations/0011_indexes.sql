-- Every worker with metrics counts the open ones every few seconds, and the closed ones pile up.
CREATE INDEX dead_letters_open ON chargeonce.dead_letters (id) WHERE closed_at IS NULL;
CREATE INDEX mismatches_open ON chargeonce.mismatches (payment_id) WHERE closed_at IS NULL;
