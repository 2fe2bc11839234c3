-- Compares commands, ledger and stub payment by payment, so that two faults cannot cancel out.
-- A payment that is on its way, such as a debit, counts as charged.
-- $1 is the stub's count of declines.
WITH charged AS (
    SELECT id, count(*) AS times, min(customer) AS customer, min(amount) AS amount,
           min(currency) AS currency, min(stripe_id) AS stripe_id,
           bool_or(status = 'succeeded') AS paid
    FROM chargeonce.trial_charges WHERE status IN ('succeeded', 'processing', 'uncaptured')
    GROUP BY id
), judged AS (
    SELECT id, CASE
        WHEN s.times > 1 THEN 'charged_twice'
        WHEN c.position IS NULL THEN 'never_asked_for'
        WHEN p.state IS NULL OR p.state IN ('queued', 'sending') THEN 'unfinished'
        WHEN (p.customer_id, p.amount, p.currency)
             IS DISTINCT FROM (c.customer, c.amount, c.currency)
          OR (s.customer, s.amount, s.currency) <> (c.customer, c.amount, c.currency)
            THEN 'other_terms'
        WHEN p.state = 'processing' AND s.paid THEN 'charged_but_not_recorded'
        WHEN p.state IN ('succeeded', 'processing')
         AND (p.stripe_id, p.state = 'succeeded') IS DISTINCT FROM (s.stripe_id, s.paid)
            THEN 'recorded_but_not_charged'
        WHEN p.state NOT IN ('succeeded', 'processing', 'unknown') AND s.times = 1
            THEN 'charged_but_not_recorded' END AS fault
    FROM chargeonce.trial_payments c FULL JOIN chargeonce.payments p USING (id)
         FULL JOIN charged s USING (id)
), states AS (
    SELECT state, currency, count(*) AS count, sum(amount) AS amount
    FROM chargeonce.payments GROUP BY state, currency
), faults AS (
    SELECT fault, count(*) AS count, min(id) AS example FROM judged
    WHERE fault IS NOT NULL GROUP BY fault
    UNION ALL
    -- An unknown payment may have been declined too.
    SELECT 'other_declines', abs(declined - $1), NULL
    FROM (SELECT coalesce(sum(count) FILTER (WHERE state = 'declined'), 0)::bigint AS declined,
                 coalesce(sum(count) FILTER (WHERE state = 'unknown'), 0)::bigint AS unknown
          FROM states) d
    WHERE $1 NOT BETWEEN declined AND declined + unknown
), sums AS (
    SELECT 'commands' AS side, currency, count(*) AS count, sum(amount) AS amount
    FROM chargeonce.trial_payments GROUP BY currency
    UNION ALL
    SELECT CASE state WHEN 'succeeded' THEN 'ledger' ELSE 'other_states' END, currency,
           sum(count)::bigint, sum(amount)
    FROM states GROUP BY 1, 2
    UNION ALL
    SELECT 'stub', currency, count(*), sum(amount) FROM chargeonce.trial_charges
    WHERE status = 'succeeded' GROUP BY currency
), sides AS (
    SELECT side, jsonb_build_object(
        'count', coalesce(sum(count), 0),
        'amounts', coalesce(jsonb_object_agg(currency, amount) FILTER (WHERE count > 0), '{}'))
        AS totals
    FROM unnest('{commands,other_states,ledger,stub}'::text[]) side LEFT JOIN sums USING (side)
    GROUP BY side
)
SELECT (SELECT jsonb_object_agg(side, totals) FROM sides) || jsonb_build_object(
    'agrees', NOT EXISTS (SELECT FROM faults),
    'faults', (SELECT coalesce(jsonb_agg(faults ORDER BY fault), '[]') FROM faults),
    'states', (SELECT coalesce(jsonb_object_agg(state, count), '{}')
               FROM (SELECT state, sum(count) AS count FROM states GROUP BY state) s))
