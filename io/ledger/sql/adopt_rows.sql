-- Rebuilds rows from the tables of sides_tables.sql. `adoption` has one row.
SET LOCAL chargeonce.repair = 'on';
SELECT chargeonce.lock_operations();
ANALYZE adoption;

-- A payment that an operator has closed as a mismatch, as after a refund, pays nothing.
UPDATE listed l SET state = 'declined', reason = 'mismatch_closed'
FROM chargeonce.mismatches m JOIN chargeonce.payments p ON p.id = m.payment_id
WHERE (m.payment_id, m.stripe_id) = (l.payment_id, l.stripe_id) AND closed_at IS NOT NULL
  AND p.state <> 'succeeded';

-- What Stripe says of each id: its first success, else what still moves, else the last decline. The
-- attempt is the highest seen, so that a later `retry` takes a key that was never used. A
-- look-up ranks the states alike (core/stripe/match.c), and tests/e2e/test_restore.py compares them.
CREATE TEMPORARY TABLE at_stripe ON COMMIT DROP AS
SELECT DISTINCT ON (payment_id)
       amount, to_timestamp(min(created_s) OVER attempts) AS first_sent_at,
       to_timestamp(max(created_s) OVER attempts) AS last_sent_at, state,
       max(attempt) OVER attempts AS attempt, payment_id AS id, stripe_id, endpoint, customer_id,
       currency, CASE state WHEN 'declined' THEN reason END AS reason,
       CASE state WHEN 'declined' THEN nullif(advice, '') END AS advice,
       nullif(method, '') AS method
FROM listed WHERE payment_id IS NOT NULL
WINDOW attempts AS (PARTITION BY payment_id)
ORDER BY payment_id, state = 'succeeded' DESC, state = 'processing' DESC,
         CASE state WHEN 'succeeded' THEN attempt ELSE -attempt END, created_s, stripe_id;
ANALYZE at_stripe;

-- A success outranks every state. Anything less counts where the row knows no better.
WITH changed AS (
    UPDATE chargeonce.payments p
    SET state = w.state, version = version + 1, attempt = greatest(p.attempt, w.attempt),
        stripe_id = w.stripe_id, endpoint = w.endpoint, reason = w.reason, detail = a.detail,
        advice = w.advice,
        used_method = CASE WHEN w.method IS NOT NULL THEN nullif(w.method, p.payment_method)
                           WHEN w.attempt = p.attempt THEN p.used_method END,
        api_version = coalesce(p.api_version, a.api_version), request = NULL, request_id = NULL,
        customer_id = coalesce(p.customer_id, w.customer_id),
        amount = coalesce(p.amount, w.amount), currency = coalesce(p.currency, w.currency),
        first_sent_at = least(p.first_sent_at, w.first_sent_at),
        last_sent_at = greatest(p.last_sent_at, w.last_sent_at), key_sent_at = NULL,
        owner = NULL, checks = 0, due_at = CASE w.state WHEN 'processing' THEN now() END,
        updated_at = now(), actor = a.actor, note = a.note
    FROM at_stripe w, adoption a
    WHERE p.id = w.id AND p.state <> 'succeeded'
      AND (w.state = 'succeeded'
           OR NOT chargeonce.knows_of_send(
               p.state, p.attempt + chargeonce.is_closed(p.state, p.reason)::integer, w.attempt)
           OR (p.state IN ('sending', 'unknown', 'processing') AND p.state <> w.state
               AND p.attempt = w.attempt))
    RETURNING 1)
UPDATE adoption SET corrected = (SELECT count(*) FROM changed);

-- A paid row keeps its payment, and accounts for the later attempts that Stripe has seen.
UPDATE chargeonce.payments p
SET version = version + 1, attempt = w.attempt, actor = a.actor, note = a.note
FROM at_stripe w, adoption a WHERE p.id = w.id AND p.state = 'succeeded' AND p.attempt < w.attempt;

-- Any other success of such a row is money that it does not explain.
INSERT INTO chargeonce.mismatches (payment_id, stripe_id, detail)
SELECT l.payment_id, l.stripe_id, 'paid twice: the ledger records ' || kept.stripe_id
FROM listed l JOIN at_stripe w ON w.id = l.payment_id
     LEFT JOIN chargeonce.payments p ON p.id = w.id
     LEFT JOIN intents ON charge_id = p.stripe_id,
     LATERAL (SELECT coalesce(intent_id, p.stripe_id, w.stripe_id) AS stripe_id) kept
WHERE l.state = 'succeeded' AND l.stripe_id <> kept.stripe_id
ON CONFLICT DO NOTHING;

UPDATE chargeonce.mismatches m SET closed_at = now() FROM chargeonce.payments p
WHERE (p.id, p.stripe_id) = (m.payment_id, m.stripe_id) AND p.state = 'succeeded'
  AND closed_at IS NULL;

-- A failed one may have been closed since, so only `retry --schedule` puts it back.
DELETE FROM chargeonce.retries;

-- An unsent row may have been canceled since.
WITH changed AS (
    UPDATE chargeonce.operations
    SET state = 'held', version = version + 1, owner = NULL, due_at = NULL, reason = 'restored',
        detail = 'unsent in a ledger that lost writes', actor = a.actor, note = a.note
    FROM adoption a WHERE state = 'queued' RETURNING 1)
UPDATE adoption SET held = (SELECT count(*) FROM changed);

UPDATE chargeonce.refunds SET then_hold = 'restored', version = version + 1 WHERE wake_at IS NOT NULL;

-- So may a row in doubt of which Stripe shows nothing. It is looked up, and resent by nobody but an
-- operator, however open its key window looks.
WITH changed AS (
    UPDATE chargeonce.operations
    SET state = 'unknown', version = version + 1, key_sent_at = NULL, owner = NULL, checks = 0,
        due_at = now(), reason = 'restored', detail = 'in doubt in a ledger that lost writes',
        actor = a.actor, note = a.note
    FROM adoption a
    WHERE state = 'sending' OR (state = 'unknown' AND key_sent_at IS NOT NULL) RETURNING 1)
UPDATE adoption SET unknown = (SELECT count(*) FROM changed);

-- Last, so that the statements above need not read these rows. A worker fills in the key and the
-- rest of the command when it reads the record again.
WITH added AS (
    INSERT INTO chargeonce.payments
        (id, state, attempt, customer_id, amount, currency, run_id, stripe_id, endpoint,
         api_version, created_at, first_sent_at, last_sent_at, due_at, reason, detail, actor, note,
         advice, used_method)
    SELECT w.id, w.state, w.attempt, w.customer_id, w.amount, w.currency, e.run_id, w.stripe_id,
           w.endpoint, a.api_version, w.first_sent_at, w.first_sent_at, w.last_sent_at,
           CASE w.state WHEN 'processing' THEN now() END, w.reason, a.detail, a.actor, a.note,
           w.advice, w.method
    FROM adoption a, at_stripe w LEFT JOIN chargeonce.expected_payments e ON e.id = w.id
    ON CONFLICT DO NOTHING RETURNING 1)
UPDATE adoption SET added = (SELECT count(*) FROM added);

-- Without this, workers and the comparison would plan for the table as it was.
ANALYZE chargeonce.payments;
