-- Decides what each row of pg_temp.import_rows does to the ledger.

-- An event id also stands for the payments that were recorded with it.
INSERT INTO pg_temp.import_rows (id, state, detail)
SELECT payments.id, 'imported', given.detail
FROM chargeonce.payments JOIN pg_temp.import_rows given ON given.id = payments.event_id
WHERE given.state = 'imported' AND payments.id <> given.id;

ANALYZE pg_temp.import_rows;

CREATE TEMPORARY TABLE import_plan ON COMMIT DROP AS
WITH strengths (state, strength) AS (
    VALUES ('imported'::chargeonce.state, 1), ('unknown', 2), ('processing', 3), ('succeeded', 4)
), given AS (
    SELECT DISTINCT ON (id) *, count(*) FILTER (WHERE state = 'succeeded') OVER same AS completed,
           (min(customer_id) OVER same, min(amount) OVER same, min(currency) OVER same)
           <> (max(customer_id) OVER same, max(amount) OVER same, max(currency) OVER same) AS varies
    FROM (SELECT DISTINCT * FROM pg_temp.import_rows) distinct_rows JOIN strengths USING (state)
    WINDOW same AS (PARTITION BY id)
    ORDER BY id, strength DESC, stripe_id, customer_id, amount
), earlier AS (
    -- What an earlier import said. Saying it again must not undo what an operator decided since.
    SELECT id, max(strength) AS strength, array_agg(stripe_id) AS stripe_ids
    FROM (SELECT id, state, stripe_id FROM chargeonce.payments WHERE reason = 'imported' OR state = 'imported'
          UNION ALL
          SELECT payment_id, state, stripe_id FROM chargeonce.history WHERE reason = 'imported') said
    JOIN strengths USING (state) GROUP BY id
)
SELECT given.*, known.state AS known_state,
       (known.customer_id, known.amount, known.currency)
           <> (given.customer_id, given.amount, given.currency) AS differs,
       CASE WHEN known.id IS NULL THEN 'insert'
            -- Stripe's list names the payment of a record that came without one.
            WHEN is_listed AND known.state = 'succeeded' AND known.reason = 'imported'
             AND known.stripe_id IS NULL
                THEN CASE given.state WHEN 'succeeded' THEN 'name' ELSE 'keep' END
            -- A payment that Stripe lists for the first time is news, whatever was said before.
            WHEN earlier.strength >= given.strength
             AND (NOT is_listed OR given.stripe_id = ANY (earlier.stripe_ids)) THEN 'keep'
            -- Stripe knows better than a table how a debit ends.
            WHEN NOT is_listed AND known.stripe_id = ANY (earlier.stripe_ids)
             AND known.state = 'processing' THEN 'keep'
            WHEN known.stripe_id = given.stripe_id AND given.state = 'processing' THEN 'keep'
            WHEN known.state = 'canceled'
                THEN CASE given.state WHEN 'imported' THEN 'keep' ELSE 'canceled' END
            WHEN known.state IN ('held', 'queued', 'declined', 'rejected', 'imported')
              OR (known.state IN ('unknown', 'processing') AND earlier.strength IN (2, 3)
                  AND known.key_sent_at IS NULL AND known.request IS NULL) THEN 'replace'
            WHEN known.state = 'succeeded' AND known.stripe_id = given.stripe_id THEN 'keep'
            WHEN known.state = 'succeeded'
             AND (known.reason = 'imported' OR known.stripe_id = ANY (earlier.stripe_ids))
                THEN 'double'
            ELSE 'overlap' END AS action
FROM given LEFT JOIN chargeonce.payments known USING (id) LEFT JOIN earlier USING (id),
     (SELECT EXISTS (SELECT FROM pg_temp.import_listed)) source (is_listed);
