-- With the amount that was asked for, which a repeat of the command has too.
SELECT id, refund_of, asked AS amount, asked = 0 AS is_rest, state, version, attempt, stripe_id
FROM chargeonce.refunds WHERE id = ANY ($1::text[]) AND chargeonce.is_current()
