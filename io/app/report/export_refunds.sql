-- As export.sql, for the refunds that were asked of the ledger.
SELECT refund_id, state, coalesce(amount, nullif(asked, 0)), NULL, currency, customer_id, run_id,
       stripe_id, reason, detail, attempt, refund_of, description, chargeonce.utc_text(created_at),
       chargeonce.utc_text(last_sent_at), chargeonce.utc_text(updated_at)
FROM chargeonce.refunds
WHERE ($1::text IS NULL OR run_id = $1)
  AND (cardinality($2::chargeonce.state[]) = 0 OR state = ANY ($2))
  AND ($3::timestamptz IS NULL OR updated_at >= $3)
  AND ($4::timestamptz IS NULL OR updated_at < $4) AND NOT $5
ORDER BY id
