-- Whatever moves money: the payments and the refunds. It has no rows of its own. Only the workers
-- and the decisions that the two share address it, so `payments` goes on meaning charges. A column
-- that those statements need is added here, and both tables get it.
CREATE TABLE chargeonce.operations (LIKE chargeonce.payments INCLUDING DEFAULTS INCLUDING INDEXES);
ALTER TABLE chargeonce.operations
    ADD CONSTRAINT is_empty CHECK (false) NO INHERIT,
    ADD CONSTRAINT has_no_charges CHECK (endpoint IS NOT NULL AND endpoint = 'refunds') NO INHERIT;
ALTER TABLE chargeonce.payments INHERIT chargeonce.operations;

-- From this and the checks of `endpoint`, the planner sees that only payments need to be read.
CREATE FUNCTION chargeonce.is_charge(endpoint text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN endpoint IS NULL OR endpoint <> 'refunds';

-- The id of a refund's row: REFUND_ID_PREFIX of core/payment/command.h, and the refund id.
CREATE FUNCTION chargeonce.refund_row_id(refund_id text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN E'\001refund:' || refund_id;

-- The same where nobody names a refund id. A value of Stripe's metadata holds 500 characters.
CREATE FUNCTION chargeonce.default_refund_id(payment text, part text)
RETURNS text LANGUAGE sql IMMUTABLE
RETURN chargeonce.refund_row_id(
    CASE WHEN octet_length(payment) > 480 THEN md5(payment) ELSE payment END || ':' || part);

ALTER TABLE chargeonce.payments
ADD CONSTRAINT is_no_refund CHECK (NOT starts_with(id, E'\001refund:')) NOT VALID;

-- The refunds that were asked of this ledger. What Stripe made of them is in `reversals` too.
-- The amount is fixed, and the customer, currency and run are copied, once the payment is paid.
CREATE TABLE chargeonce.refunds (
    asked            bigint,       -- 0: all that is left; NULL: it was rebuilt from Stripe
    paid_amount      bigint,
    wake_at          timestamptz,  -- while it waits for its payment: when to look again
    of_second_charge boolean NOT NULL DEFAULT false,  -- that a mismatch of the payment names
    -- An index on the state itself would end the heap-only updates.
    has_failed       boolean GENERATED ALWAYS AS (state IN ('declined', 'rejected')) STORED,
    refund_id        text COLLATE "C" GENERATED ALWAYS AS (substr(id, 9)) STORED,
    refund_of        text COLLATE "C" NOT NULL,  -- the payment's id
    paid_id          text COLLATE "C",           -- the PaymentIntent or Charge
    then_hold        text,                       -- why it is held when its wait is over
    PRIMARY KEY (id),
    CHECK (starts_with(id, E'\001refund:')),
    CHECK (endpoint IS NOT NULL AND endpoint = 'refunds'),
    CHECK (state IN ('held', 'rejected', 'canceled') OR (amount > 0 AND paid_id <> '') IS TRUE)
) INHERITS (chargeonce.operations) WITH (fillfactor = 30);
ALTER TABLE chargeonce.refunds ALTER endpoint SET DEFAULT 'refunds';

CREATE INDEX refunds_due ON chargeonce.refunds (need, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX refunds_parked ON chargeonce.refunds (customer_id, due_at) WHERE need = 'parked';
CREATE INDEX refunds_waiting ON chargeonce.refunds (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX refunds_failed ON chargeonce.refunds (run_id) WHERE has_failed;
CREATE INDEX refunds_payment ON chargeonce.refunds (refund_of);
CREATE INDEX refunds_run ON chargeonce.refunds (run_id) WHERE run_id IS NOT NULL;

ALTER TABLE chargeonce.run_pauses
    ADD spares_refunds boolean NOT NULL DEFAULT false,  -- canceled, and not paused as well
    ADD is_reversed    boolean NOT NULL DEFAULT false;  -- by `refund --run`
-- A table with a trigger pending cannot be altered, as a later migration may want to.
SET CONSTRAINTS chargeonce.changes_facts IMMEDIATE;
UPDATE chargeonce.run_pauses SET spares_refunds = true WHERE canceled;
SET CONSTRAINTS chargeonce.changes_facts DEFERRED;

-- The row that a person means by a name: the payment, else the refund, with or without "refund:".
CREATE FUNCTION chargeonce.id_named(name text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT id FROM chargeonce.operations WHERE id = name),
                    (SELECT id FROM chargeonce.refunds WHERE id = E'\001' || name),
                    (SELECT id FROM chargeonce.refunds
                     WHERE id = chargeonce.refund_row_id(name) AND refund_of <> name),
                    name);
END $$;

-- The usual refund writes no history: a worker takes it, sends it once, and it succeeds. Who asked
-- for it is told by the decision of its created_at.
CREATE TRIGGER payment_changes BEFORE UPDATE ON chargeonce.refunds FOR EACH ROW
WHEN (NOT (new.version = old.version + 1 AND CASE old.state
    WHEN 'sending' THEN new.state = 'succeeded' AND new.owner IS NULL AND new.updated_at = now()
    WHEN 'queued' THEN new.owner IS NOT NULL AND old.reason IS NULL AND CASE new.state
        WHEN 'queued' THEN old.owner IS NULL
        WHEN 'sending' THEN old.version <= 2 OR old.actor IS NULL
        ELSE false END
    ELSE false END))
EXECUTE FUNCTION chargeonce.payment_changes();
CREATE TRIGGER payment_needs BEFORE INSERT OR UPDATE ON chargeonce.refunds FOR EACH ROW
WHEN (new.due_at IS NOT NULL OR new.need IS NOT NULL) EXECUTE FUNCTION chargeonce.payment_needs();

-- The key and the request belong to one amount. The derivation never changes.
CREATE FUNCTION chargeonce.refund_terms() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF new.amount IS DISTINCT FROM old.amount THEN
        new.request := NULL;
        new.idempotency_key := 'kr_' || left(encode(sha256(convert_to(
            substr(new.id, 9) || '|' || new.refund_of || '|' || new.amount, 'UTF8')), 'hex'), 40);
    END IF;
    IF new.reason IS DISTINCT FROM 'awaits_payment' THEN
        new.wake_at := NULL;
    END IF;
    RETURN new;
END $$;

CREATE TRIGGER terms_of_insert BEFORE INSERT ON chargeonce.refunds FOR EACH ROW
EXECUTE FUNCTION chargeonce.refund_terms();
CREATE TRIGGER terms_of_update BEFORE UPDATE ON chargeonce.refunds FOR EACH ROW
WHEN (new.amount IS DISTINCT FROM old.amount OR new.wake_at IS NOT NULL)
EXECUTE FUNCTION chargeonce.refund_terms();

-- What becomes of a refund of `asked` (0: the rest) that has no amount yet: it is queued, waits as
-- held, is dropped as canceled, or is rejected. `promised` goes to others that have no row yet.
-- The second charge is NULL for the payment's own. Whoever writes the answer holds the advisory lock
-- 'chargeonce.refunds', so that no two refunds count on the same money.
CREATE FUNCTION chargeonce.judge_refund(payment text, asked bigint, promised bigint,
                                        second_id text, second_amount bigint)
RETURNS TABLE (state chargeonce.state, reason text, amount bigint, amount_left bigint, paid_id text,
               paid_amount bigint, payment_state chargeonce.state, customer_id text, currency text,
               run_id text)
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN verdict IS NULL THEN 'queued'
                WHEN verdict = 'awaits_payment' THEN 'held'
                WHEN verdict = 'payment_not_paid' THEN 'canceled'
                ELSE 'rejected' END::chargeonce.state,
           verdict, wanted, remains, paid.id, paid.amount, p.state, p.customer_id, p.currency,
           p.run_id
    FROM (SELECT) one
    LEFT JOIN LATERAL (SELECT id, state, attempt, stripe_id, amount, customer_id, currency, run_id
                       FROM chargeonce.payments WHERE id = payment OFFSET 0) p ON true,
    LATERAL (SELECT coalesce(second_id, p.stripe_id), coalesce(second_amount, p.amount),
                    second_id IS NOT NULL OR p.state IN ('succeeded', 'imported'))
        paid (id, amount, is_paid),
    LATERAL (SELECT coalesce(sum(r.amount) FILTER (WHERE kind = 'refund'), 0) AS refunded,
                    bool_or(kind <> 'refund') AS is_disputed
             FROM chargeonce.reversals r
             WHERE r.payment_id = p.id AND r.paid_id = paid.id AND takes_money) back,
    LATERAL (SELECT coalesce(sum(o.amount), 0) AS amount,
                    bool_or(o.state IN ('sending', 'unknown')) AS are_in_doubt
             FROM chargeonce.refunds o
             WHERE o.refund_of = p.id AND o.paid_id = paid.id
               AND o.state IN ('held', 'queued', 'sending', 'unknown')) ours,
    LATERAL (SELECT greatest(paid.amount - refunded - ours.amount - promised, 0)::bigint) l (remains),
    LATERAL (SELECT coalesce(nullif(asked, 0), remains)) w (wanted),
    LATERAL (SELECT CASE
        WHEN p.state = 'canceled' AND NOT is_paid THEN 'payment_not_paid'
        WHEN p.state IN ('declined', 'rejected') AND NOT is_paid AND (
                 EXISTS (SELECT FROM chargeonce.run_pauses r WHERE r.run_id = p.run_id AND canceled)
                 OR chargeonce.schedule() IS NULL
                 OR NOT EXISTS (SELECT FROM chargeonce.retries
                                WHERE payment_id = p.id AND stage <> 'given_up'))
            THEN 'payment_not_paid'
        WHEN is_paid IS NOT TRUE THEN 'awaits_payment'
        WHEN paid.id IS NULL OR paid.amount IS NULL OR p.customer_id IS NULL OR p.currency IS NULL
            THEN 'no_stripe_id'
        WHEN is_disputed THEN 'charge_disputed'
        -- One in doubt may be booked already, and so counted twice, or may come to nothing.
        WHEN are_in_doubt AND (asked = 0 OR wanted > remains) THEN 'awaits_payment'
        WHEN remains = 0 THEN 'charge_already_refunded'
        WHEN wanted > remains THEN 'more_than_left'
        -- The rest is known only when the others have come to an end.
        WHEN asked = 0 AND ours.amount + promised > 0 THEN 'awaits_payment'
        -- A debit in dollars is an ACH debit.
        WHEN wanted < paid.amount AND p.currency = 'usd' AND chargeonce.was_debit(p.id, p.attempt)
            THEN 'partial_debit' END OFFSET 0) v (verdict)
$$;

-- Whether a person has closed the refund, and with it all of a payment of `paid`.
CREATE FUNCTION chargeonce.closes_payment(r chargeonce.refunds, paid bigint)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN chargeonce.is_closed(r.state, r.reason) AND (r.asked = 0 OR coalesce(r.amount, r.asked) = paid);

-- Judges the waiting refunds that are due. One that must go on waiting is looked at less often the
-- older it is. This is polled because a trigger would be a cost to every payment.
CREATE FUNCTION chargeonce.wake_refunds() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    due text[] := ARRAY(SELECT id FROM chargeonce.refunds WHERE wake_at <= now()
                        ORDER BY wake_at LIMIT 500 FOR UPDATE SKIP LOCKED);
    refund record;
    verdict record;
BEGIN
    IF cardinality(due) = 0 OR NOT pg_try_advisory_xact_lock(hashtext('chargeonce.refunds')) THEN
        RETURN;
    END IF;
    -- No payment goes from held to rejected.
    PERFORM set_config('chargeonce.repair', 'on', true);
    FOR refund IN SELECT * FROM chargeonce.refunds WHERE id = ANY (due)
                  ORDER BY asked = 0, created_at, id LOOP
        SELECT * INTO verdict FROM chargeonce.judge_refund(
            refund.refund_of, refund.asked, 0, refund.paid_id, refund.paid_amount);
        UPDATE chargeonce.refunds
        SET version = version + 1,
            state = CASE WHEN verdict.state = 'queued' AND then_hold IS NOT NULL THEN 'held'
                         ELSE verdict.state END,
            reason = coalesce(verdict.reason, then_hold),
            wake_at = now() + least(greatest((now() - created_at) / 10, '1 second'), '10 minutes'),
            amount = CASE verdict.state WHEN 'queued' THEN verdict.amount END,
            paid_id = CASE verdict.state WHEN 'queued' THEN verdict.paid_id ELSE paid_id END,
            paid_amount = CASE verdict.state WHEN 'queued' THEN verdict.paid_amount
                          ELSE paid_amount END,
            customer_id = verdict.customer_id, currency = verdict.currency, run_id = verdict.run_id,
            actor = CASE verdict.state WHEN 'held' THEN actor END,
            note = CASE verdict.state WHEN 'held' THEN note END
        WHERE id = refund.id;
    END LOOP;
    PERFORM set_config('chargeonce.repair', 'off', true);
END $$;

-- A payment that had failed is paid after all, so its dropped refunds are judged again. Those that
-- wait are included, as one may be about to be dropped.
CREATE FUNCTION chargeonce.revive_refunds() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    repair text := coalesce(current_setting('chargeonce.repair', true), 'off');
BEGIN
    PERFORM set_config('chargeonce.repair', 'on', true);
    UPDATE chargeonce.refunds
    SET version = version + 1, state = 'held', reason = 'awaits_payment', wake_at = now()
    WHERE refund_of = new.id AND reason IN ('payment_not_paid', 'awaits_payment');
    PERFORM set_config('chargeonce.repair', repair, true);
    RETURN NULL;
END $$;

CREATE TRIGGER revive_refunds AFTER UPDATE ON chargeonce.payments FOR EACH ROW
WHEN ((new.attempt > 1 OR old.state > 'succeeded') AND new.state = 'succeeded'
      AND old.state <> 'succeeded')
EXECUTE FUNCTION chargeonce.revive_refunds();

-- For a worker that is about to end: makes due those that need not wait, and says if there are any.
CREATE FUNCTION chargeonce.hurry_refunds() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE chargeonce.refunds SET wake_at = '-infinity', version = version + 1
    WHERE id = ANY (ARRAY(
        SELECT id FROM chargeonce.refunds r
        WHERE wake_at IS NOT NULL
          AND CASE WHEN (SELECT p.state > 'processing' OR r.of_second_charge
                         FROM chargeonce.payments p WHERE p.id = r.refund_of)
                   THEN (SELECT j.state <> 'held' FROM chargeonce.judge_refund(
                             r.refund_of, r.asked, 0, r.paid_id, r.paid_amount) j) END
        LIMIT 500 FOR UPDATE SKIP LOCKED));
    RETURN found;
END $$;

-- Gives a refund the end that the books have for it. Even one that has succeeded can fail.
CREATE FUNCTION chargeonce.follow_refund(booked chargeonce.reversals) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    outcome chargeonce.state := CASE WHEN NOT booked.takes_money THEN 'declined'
                                     WHEN booked.status = 'succeeded' THEN 'succeeded' END;
    repair text := coalesce(current_setting('chargeonce.repair', true), 'off');
BEGIN
    PERFORM set_config('chargeonce.repair', 'on', true);
    UPDATE chargeonce.refunds
    SET version = version + 1, state = outcome, owner = NULL, due_at = NULL, checks = 0,
        reason = CASE outcome WHEN 'declined' THEN coalesce(booked.reason, booked.status) END,
        detail = NULL, actor = NULL, note = NULL
    WHERE refund_of = booked.payment_id AND stripe_id = booked.stripe_id
      AND state IN ('processing', 'succeeded') AND state <> outcome;
    PERFORM set_config('chargeonce.repair', repair, true);
END $$;

CREATE FUNCTION chargeonce.reversal_changes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM chargeonce.follow_refund(new);
    RETURN NULL;
END $$;

CREATE TRIGGER follow_refund AFTER UPDATE ON chargeonce.reversals FOR EACH ROW
WHEN (new.kind = 'refund' AND new.status <> old.status)
EXECUTE FUNCTION chargeonce.reversal_changes();

-- Books a refund with its outcome, so that what is left of the payment is right at every moment.
-- If the books are further on than the row, the row follows them.
CREATE FUNCTION chargeonce.book_refund(made chargeonce.refunds) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF made.of_second_charge AND made.state <> 'processing' THEN
        UPDATE chargeonce.mismatches SET closed_at = CASE made.state WHEN 'succeeded' THEN now() END
        WHERE (payment_id, stripe_id) = (made.refund_of, made.paid_id);
    END IF;
    INSERT INTO chargeonce.reversals AS r (
        stripe_id, payment_id, paid_id, kind, amount, currency, created_at, read_at, needs_response,
        takes_money, status, reason)
    VALUES (made.stripe_id, made.refund_of, made.paid_id, 'refund', made.amount, made.currency,
            made.last_sent_at, made.last_sent_at, false, made.state <> 'declined',
            CASE WHEN made.state = 'succeeded' THEN 'succeeded'
                 WHEN made.state = 'processing' THEN coalesce(made.reason, 'pending')
                 WHEN made.reason = 'canceled' THEN 'canceled' ELSE 'failed' END,
            CASE made.state WHEN 'declined' THEN made.reason END)
    ON CONFLICT (stripe_id) DO UPDATE
    SET version = r.version + 1, updated_at = now(), read_at = now(), status = excluded.status,
        takes_money = excluded.takes_money, reason = excluded.reason
    WHERE r.takes_money AND r.status <> excluded.status AND made.state <> 'processing';
    IF NOT found THEN
        PERFORM chargeonce.follow_refund(r) FROM chargeonce.reversals r
        WHERE stripe_id = made.stripe_id;
    END IF;
END $$;

CREATE FUNCTION chargeonce.refund_ends() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM chargeonce.book_refund(new);
    RETURN NULL;
END $$;

CREATE TRIGGER book_insert AFTER INSERT ON chargeonce.refunds FOR EACH ROW
WHEN (new.stripe_id IS NOT NULL) EXECUTE FUNCTION chargeonce.refund_ends();
-- A worker books its successes all at once, with op_book_refunds.sql.
CREATE TRIGGER book_update AFTER UPDATE ON chargeonce.refunds FOR EACH ROW
WHEN (new.stripe_id IS NOT NULL AND new.state <> old.state
      AND CASE new.state
          WHEN 'succeeded' THEN old.state <> 'sending' OR new.of_second_charge
                                OR coalesce(current_setting('chargeonce.worker', true), '') = ''
          ELSE new.state IN ('processing', 'declined') END)
EXECUTE FUNCTION chargeonce.refund_ends();

-- The version of a payment that is still open is a worker's to raise, so that gets no event.
CREATE FUNCTION chargeonce.write_refund_result() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM chargeonce.write_later_result(id, new.refund_id, jsonb_build_object(
        'refund', jsonb_build_object('refundId', new.refund_id, 'state', new.state,
                                     'amountCents', new.amount, 'stripeId', new.stripe_id,
                                     'reason', new.reason, 'actor', new.actor)))
    FROM chargeonce.payments WHERE id = new.refund_of AND state > 'processing';
    RETURN NULL;
END $$;
REVOKE ALL ON FUNCTION chargeonce.write_refund_result FROM PUBLIC;

-- It waits for the commit, so that the event has the new totals.
CREATE CONSTRAINT TRIGGER tell_result AFTER UPDATE ON chargeonce.refunds
INITIALLY DEFERRED FOR EACH ROW
WHEN (new.state <> old.state AND new.state NOT IN ('queued', 'sending')
      AND chargeonce.results_are_wanted())
EXECUTE FUNCTION chargeonce.write_refund_result();

-- The refunds that did not go through, unless all of the payment has gone back anyway.
CREATE VIEW chargeonce.failed_refunds AS
SELECT refund_id, refund_of, run_id, state, reason, coalesce(amount, nullif(asked, 0)) AS amount,
       currency
FROM chargeonce.refunds r
WHERE has_failed AND reason IS DISTINCT FROM 'charge_already_refunded'
  AND NOT EXISTS (
      SELECT FROM chargeonce.payments p,
           LATERAL (SELECT sum(amount) FROM chargeonce.reversals
                    WHERE payment_id = p.id AND paid_id = coalesce(r.paid_id, p.stripe_id)
                      AND kind = 'refund' AND takes_money) back (amount)
      WHERE p.id = r.refund_of AND back.amount >= coalesce(r.paid_amount, p.amount));

-- The rest is 0003_caps.sql's again, for operations: a refund counts toward its own cap alone.

-- AT TIME ZONE would look the zone up for every row.
CREATE FUNCTION chargeonce.utc_day(at timestamptz) RETURNS date LANGUAGE sql IMMUTABLE
RETURN (timestamp 'epoch' + (at - timestamptz 'epoch'))::date;

CREATE FUNCTION chargeonce.cap_totals(endpoint text, customer_id text, run_id text,
                                      sent_at timestamptz)
RETURNS TABLE (day date, cap text, subject text) LANGUAGE sql STABLE AS $$
    -- VALUES would be prepared afresh for every payment.
    SELECT * FROM (SELECT chargeonce.utc_day(sent_at), 'cap_customer_day', customer_id
                   UNION ALL SELECT 'infinity', 'cap_run', run_id
                   UNION ALL SELECT chargeonce.utc_day(sent_at), 'cap_day', ''
                   UNION ALL SELECT chargeonce.utc_day(sent_at), 'cap_refund_day', '')
                  t (day, cap, subject)
    WHERE subject IS NOT NULL AND day >= chargeonce.utc_day(now()) - 1
      AND (cap <> 'cap_refund_day') = chargeonce.is_charge(endpoint)
$$;

CREATE OR REPLACE VIEW chargeonce.cap_usage_scanned AS
SELECT t.day, t.cap, t.subject, p.currency, sum(p.amount)::bigint AS amount
FROM chargeonce.operations p,
     chargeonce.cap_totals(p.endpoint, p.customer_id, p.run_id, p.last_sent_at) t
WHERE chargeonce.counts_toward_caps(p.state) AND p.amount IS NOT NULL AND p.currency IS NOT NULL
GROUP BY 1, 2, 3, 4;

CREATE OR REPLACE FUNCTION chargeonce.note_inserted_usage() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- A worker's claim under caps has added its payments to the totals itself.
    IF current_setting('chargeonce.usage_is_noted', true) = 'on' THEN
        RETURN NULL;
    END IF;
    INSERT INTO chargeonce.cap_changes
    SELECT array_agg((t.day, t.cap, t.subject, p.currency, p.amount)::chargeonce.cap_usage)
    FROM new_rows p,
         chargeonce.cap_totals(p.endpoint, p.customer_id, p.run_id, p.last_sent_at) t
    WHERE chargeonce.counts_toward_caps(p.state) AND p.amount IS NOT NULL AND p.currency IS NOT NULL
    HAVING count(*) > 0;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION chargeonce.note_updated_usage() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- A worker's plain successes change no total.
    IF tg_table_name = 'payments' AND current_setting('chargeonce.usage_is_noted', true) = 'on' THEN
        RETURN NULL;
    END IF;
    INSERT INTO chargeonce.cap_changes
    SELECT array_agg((t.day, t.cap, t.subject, p.currency, p.amount)::chargeonce.cap_usage)
    FROM (SELECT endpoint, customer_id, run_id, currency, last_sent_at, sum(amount) AS amount
          FROM (SELECT state, endpoint, customer_id, run_id, currency, amount, last_sent_at
                FROM new_rows
                UNION ALL
                SELECT state, endpoint, customer_id, run_id, currency, -amount, last_sent_at
                FROM old_rows) both_sides
          WHERE chargeonce.counts_toward_caps(state) AND currency IS NOT NULL
          GROUP BY 1, 2, 3, 4, 5 HAVING sum(amount) <> 0) p,
         chargeonce.cap_totals(p.endpoint, p.customer_id, p.run_id, p.last_sent_at) t
    HAVING count(*) > 0;
    RETURN NULL;
END $$;

-- A statement fires the triggers of the table that it names, and of no other.
CREATE FUNCTION chargeonce.add_usage_triggers(tables regclass[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    each regclass;
BEGIN
    FOREACH each IN ARRAY tables LOOP
        EXECUTE format('CREATE TRIGGER inserted_usage AFTER INSERT ON %s
                        REFERENCING NEW TABLE AS new_rows
                        EXECUTE FUNCTION chargeonce.note_inserted_usage()', each);
        EXECUTE format('CREATE TRIGGER updated_usage AFTER UPDATE ON %s
                        REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows
                        EXECUTE FUNCTION chargeonce.note_updated_usage()', each);
    END LOOP;
END $$;

SELECT chargeonce.add_usage_triggers('{chargeonce.operations,chargeonce.refunds}') FROM pg_trigger
WHERE tgrelid = 'chargeonce.payments'::regclass AND tgname = 'updated_usage';

CREATE OR REPLACE FUNCTION chargeonce.count_cap_usage() RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('chargeonce.count_cap_usage'));
    IF EXISTS (SELECT FROM pg_trigger
               WHERE tgrelid = 'chargeonce.payments'::regclass AND tgname = 'updated_usage') THEN
        RETURN;
    END IF;
    PERFORM chargeonce.lock_operations();
    PERFORM chargeonce.add_usage_triggers(
        '{chargeonce.operations,chargeonce.payments,chargeonce.refunds}');
    INSERT INTO chargeonce.cap_usage SELECT * FROM chargeonce.cap_usage_scanned;
END $$;

-- Keeps writers out until the commit. Their transactions take the three tables in any order, so this
-- lets go and starts again rather than wait with one in hand until it deadlocks.
CREATE FUNCTION chargeonce.lock_operations() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    patience text := current_setting('lock_timeout');
BEGIN
    FOR try IN 1 .. 100 LOOP
        BEGIN
            PERFORM set_config('lock_timeout', '300ms', true);
            LOCK chargeonce.operations IN SHARE ROW EXCLUSIVE MODE;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
        END;
    END LOOP;
    PERFORM set_config('lock_timeout', patience, true);
    LOCK chargeonce.operations IN SHARE ROW EXCLUSIVE MODE;
END $$;

CREATE OR REPLACE FUNCTION chargeonce.hold_over_cap(ids text[], versions integer[], caps jsonb)
RETURNS integer LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    payment record;
    over integer;
    -- What this call has let through so far; a slot stands for one total.
    admitted bigint[] := array_fill(0, ARRAY[4 * cardinality(ids)]);
    held_ids text[] := '{}';
    held_versions integer[] := '{}';
    reasons text[] := '{}';
    details text[] := '{}';
    held integer;
BEGIN
    PERFORM chargeonce.lock_cap_usage();
    FOR payment IN
        SELECT id, version, amount, currency, waived, array_agg(cap ORDER BY rank) AS names,
               array_agg(most ORDER BY rank) AS limits, array_agg(used ORDER BY rank) AS used,
               array_agg(slot ORDER BY rank) AS slots
        FROM (SELECT given.place, p.id, p.version, p.amount, p.currency, p.waived, t.cap,
                     array_position('{cap_charge,cap_customer_day,cap_run,cap_day}', t.cap) AS rank,
                     (caps -> p.currency ->> t.cap)::bigint AS most,
                     coalesce((SELECT u.amount FROM chargeonce.cap_usage u
                               WHERE (u.day, u.cap, u.subject, u.currency)
                                   = (t.day, t.cap, t.subject, p.currency)), 0) AS used,
                     dense_rank() OVER (ORDER BY t.subject, t.cap, p.currency) AS slot
              FROM unnest(ids, versions) WITH ORDINALITY given (id, version, place),
              -- OFFSET keeps this one probe a payment, however few rows seem to be queued.
              LATERAL (SELECT * FROM chargeonce.operations WHERE id = given.id OFFSET 0) p,
              LATERAL (SELECT * FROM chargeonce.cap_totals(p.endpoint, p.customer_id, p.run_id, now())
                       UNION ALL SELECT NULL, 'cap_charge', p.id
                       WHERE chargeonce.is_charge(p.endpoint)) t
              WHERE p.version = given.version AND p.state = 'queued'
                AND caps -> p.currency ? t.cap) checks
        GROUP BY place, id, version, amount, currency, waived ORDER BY place
    LOOP
        over := NULL;
        FOR i IN 1 .. cardinality(payment.slots) LOOP
            IF payment.used[i] + admitted[payment.slots[i]] + payment.amount > payment.limits[i]
                AND (payment.names[i] = ANY (payment.waived)) IS NOT TRUE THEN
                over := i;
                EXIT;
            END IF;
        END LOOP;
        IF over IS NULL THEN
            FOR i IN 1 .. cardinality(payment.slots) LOOP
                admitted[payment.slots[i]] := admitted[payment.slots[i]] + payment.amount;
            END LOOP;
        ELSE
            held_ids := held_ids || payment.id;
            held_versions := held_versions || payment.version;
            reasons := reasons || payment.names[over];
            details := details || format(
                'It would make %s where %s allows %s.',
                chargeonce.money_text(
                    payment.used[over] + admitted[payment.slots[over]] + payment.amount,
                    payment.currency),
                CASE WHEN payment.names[over] <> 'cap_refund_day' THEN '--' ELSE '' END
                    || replace(payment.names[over], '_', '-'),
                chargeonce.money_text(payment.limits[over], payment.currency));
        END IF;
    END LOOP;
    IF cardinality(held_ids) = 0 THEN
        RETURN 0;
    END IF;
    UPDATE chargeonce.operations p
    SET state = 'held', version = p.version + 1, owner = NULL, due_at = NULL,
        reason = h.reason, detail = h.detail, actor = NULL, note = NULL
    FROM unnest(held_ids, held_versions, reasons, details) h (id, version, reason, detail)
    WHERE p.id = ANY (held_ids) AND p.id = h.id AND p.version = h.version;
    GET DIAGNOSTICS held = ROW_COUNT;
    RETURN held;
END $$;

DROP FUNCTION chargeonce.cap_totals(text, text, timestamptz);
