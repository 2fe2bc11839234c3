-- One row: who adopts and why, and afterwards the counts.
CREATE TEMPORARY TABLE adoption (
    actor text, note text, api_version text, detail text DEFAULT 'adopted from Stripe',
    added bigint, corrected bigint, held bigint, unknown bigint
) ON COMMIT DROP
