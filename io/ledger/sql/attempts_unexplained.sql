-- Those of Stripe's payments that pay for no row, or NULL. Each goes by an id in $1 and one in $2.
WITH found AS (
    SELECT * FROM unnest($1::text[], $2::text[]) f (stripe_id, intent)
), named AS MATERIALIZED (
    SELECT stripe_id FROM chargeonce.operations WHERE stripe_id = ANY ($1 || $2)
)
SELECT string_agg(intent, ', ' ORDER BY intent)
FROM (SELECT intent FROM found GROUP BY intent
      HAVING NOT bool_or(stripe_id IN (TABLE named) OR intent IN (TABLE named))) unexplained
