-- Chooses one payment of pg_temp.import_listed for each row, and sets the surplus aside.
ANALYZE pg_temp.import_listed;

-- An event id stands for the payment that was recorded with it.
UPDATE pg_temp.import_listed l SET id = p.id FROM chargeonce.payments p
WHERE (p.event_id, p.amount, p.currency) = (l.tag, l.amount, l.currency)
  AND p.customer_id = coalesce(l.customer_id, p.customer_id) AND p.id <> l.id
  AND NOT EXISTS (SELECT FROM chargeonce.payments named WHERE named.id = l.id);

-- A payment that a row names already stays with that row, under the name that it has there.
UPDATE pg_temp.import_listed l SET id = p.id FROM chargeonce.payments p
WHERE p.stripe_id = l.stripe_id AND p.id <> l.id;
UPDATE pg_temp.import_listed l SET id = p.id, stripe_id = p.stripe_id FROM chargeonce.payments p
WHERE p.stripe_id = l.charge_id AND (p.id, p.stripe_id) <> (l.id, l.stripe_id);

-- A mismatch is on the books already, or an operator has dealt with it.
DELETE FROM pg_temp.import_listed l USING chargeonce.mismatches m
WHERE m.payment_id = l.id AND m.stripe_id IN (l.stripe_id, l.charge_id);

-- Money that went back contradicts nothing.
DELETE FROM pg_temp.import_listed l USING chargeonce.payments p
WHERE is_refunded AND p.id = l.id
  AND (p.state = 'canceled' OR (p.state = 'succeeded' AND p.stripe_id <> l.stripe_id));

WITH ranked AS (
    SELECT l AS listed, row_number() OVER (
               PARTITION BY l.id
               ORDER BY (l.state = 'succeeded' AND l.stripe_id = p.stripe_id) IS TRUE DESC,
                        is_refunded, l.state = 'succeeded' DESC,
                        (l.stripe_id = p.stripe_id) IS TRUE DESC,
                        (l.customer_id, l.amount, l.currency)
                            IS DISTINCT FROM (p.customer_id, p.amount, p.currency),
                        created_s, l.stripe_id) AS place
    FROM pg_temp.import_listed l LEFT JOIN chargeonce.payments p USING (id)
), chosen AS (
    INSERT INTO pg_temp.import_rows
    SELECT id, state, customer_id, amount, currency, stripe_id,
           'charged by the earlier system at ' || chargeonce.utc_text(to_timestamp(created_s))
    FROM (SELECT (listed).* FROM ranked WHERE place = 1) firsts
)
INSERT INTO pg_temp.import_surplus
SELECT (listed).* FROM ranked WHERE place > 1 AND NOT (listed).is_refunded;
ANALYZE pg_temp.import_surplus;
