-- One row: who adopts and why, and afterwards the counts.
CREATE TEMPORARY TABLE adoption ON COMMIT DROP AS
SELECT $1::text AS actor, $2::text AS note, $3::text AS api_version,
       'adopted from Stripe' AS detail,
       0::bigint AS added, 0::bigint AS corrected, 0::bigint AS held, 0::bigint AS unknown
