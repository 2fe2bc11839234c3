-- Workers enter a canceled run's later commands as canceled.
ALTER TABLE chargeonce.run_pauses ADD canceled boolean NOT NULL DEFAULT false;

-- Money that has moved or may have, by what a cap limits. Empty until a cap is first set.
CREATE TABLE chargeonce.cap_usage (
    day      date,              -- in UTC; 'infinity' for a run
    cap      text COLLATE "C",
    subject  text COLLATE "C",  -- the customer, the run, or '' for the whole day
    currency text COLLATE "C",
    amount   bigint NOT NULL,
    PRIMARY KEY (day, cap, subject, currency)
) WITH (fillfactor = 70);

-- What each statement on payments has changed since the last check of the caps. Writers only
-- append here, so they never wait for each other's totals and cannot deadlock over them.
CREATE TABLE chargeonce.cap_changes (
    changes chargeonce.cap_usage[] NOT NULL,
    number  bigint GENERATED ALWAYS AS IDENTITY
);
ALTER TABLE chargeonce.cap_changes ALTER changes SET STORAGE EXTERNAL;

-- The totals that a payment sent at that time belongs to. No cap looks further back than yesterday,
-- and an imported payment, which has no such time, belongs to no day.
CREATE FUNCTION chargeonce.cap_totals(customer_id text, run_id text, sent_at timestamptz)
RETURNS TABLE (day date, cap text, subject text) LANGUAGE sql STABLE AS $$
    SELECT * FROM (VALUES ((sent_at AT TIME ZONE 'UTC')::date, 'cap_customer_day', customer_id),
                          ('infinity', 'cap_run', run_id),
                          ((sent_at AT TIME ZONE 'UTC')::date, 'cap_day', '')) t (day, cap, subject)
    WHERE subject IS NOT NULL AND day >= (now() AT TIME ZONE 'UTC')::date - 1
$$;

CREATE FUNCTION chargeonce.counts_toward_caps(state chargeonce.state)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT state IN ('sending', 'unknown', 'processing', 'succeeded')
$$;

-- The usage by its definition, which takes a scan of the ledger.
CREATE VIEW chargeonce.cap_usage_scanned AS
SELECT t.day, t.cap, t.subject, p.currency, sum(p.amount)::bigint AS amount
FROM chargeonce.payments p,
     chargeonce.cap_totals(p.customer_id, p.run_id, p.last_sent_at) t
WHERE chargeonce.counts_toward_caps(p.state) AND p.amount IS NOT NULL AND p.currency IS NOT NULL
GROUP BY 1, 2, 3, 4;

CREATE FUNCTION chargeonce.note_inserted_usage() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO chargeonce.cap_changes
    SELECT array_agg((t.day, t.cap, t.subject, p.currency, p.amount)::chargeonce.cap_usage)
    FROM new_rows p,
         chargeonce.cap_totals(p.customer_id, p.run_id, p.last_sent_at) t
    WHERE chargeonce.counts_toward_caps(p.state) AND p.amount IS NOT NULL AND p.currency IS NOT NULL
    HAVING count(*) > 0;
    RETURN NULL;
END $$;

-- A payment that counted before and counts still, as when it succeeds, cancels itself out.
CREATE FUNCTION chargeonce.note_updated_usage() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO chargeonce.cap_changes
    SELECT array_agg((t.day, t.cap, t.subject, p.currency, p.amount)::chargeonce.cap_usage)
    FROM (SELECT customer_id, run_id, currency, last_sent_at, sum(amount) AS amount
          FROM (SELECT state, customer_id, run_id, currency, amount, last_sent_at FROM new_rows
                UNION ALL
                SELECT state, customer_id, run_id, currency, -amount, last_sent_at
                FROM old_rows) both_sides
          WHERE chargeonce.counts_toward_caps(state) AND currency IS NOT NULL
          GROUP BY 1, 2, 3, 4 HAVING sum(amount) <> 0) p,
         chargeonce.cap_totals(p.customer_id, p.run_id, p.last_sent_at) t
    HAVING count(*) > 0;
    RETURN NULL;
END $$;

-- Starts counting, once. The triggers do not exist before, so a ledger without caps pays nothing.
-- It runs with the rights of the ledger's owner, because a worker's role may not create triggers.
CREATE FUNCTION chargeonce.count_cap_usage() RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('chargeonce.count_cap_usage'));
    IF EXISTS (SELECT FROM pg_trigger
               WHERE tgrelid = 'chargeonce.payments'::regclass AND tgname = 'updated_usage') THEN
        RETURN;
    END IF;
    -- These keep writers out until the commit, so each payment is either scanned or noted.
    CREATE TRIGGER inserted_usage AFTER INSERT ON chargeonce.payments
    REFERENCING NEW TABLE AS new_rows EXECUTE FUNCTION chargeonce.note_inserted_usage();
    CREATE TRIGGER updated_usage AFTER UPDATE ON chargeonce.payments
    REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows
    EXECUTE FUNCTION chargeonce.note_updated_usage();
    INSERT INTO chargeonce.cap_usage SELECT * FROM chargeonce.cap_usage_scanned;
END $$;

-- Brings cap_usage up to date, and keeps everybody else from the caps until the commit.
CREATE FUNCTION chargeonce.lock_cap_usage() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- A worker that freezes before its commit must not stop the others.
    PERFORM set_config('idle_in_transaction_session_timeout', '5s', true);
    PERFORM pg_advisory_xact_lock(hashtext('chargeonce.cap_usage'));
    WITH noted AS (DELETE FROM chargeonce.cap_changes RETURNING changes)
    INSERT INTO chargeonce.cap_usage AS u
    SELECT c.day, c.cap, c.subject, c.currency, sum(c.amount) FROM noted, unnest(changes) c
    GROUP BY 1, 2, 3, 4
    ON CONFLICT (day, cap, subject, currency) DO UPDATE SET amount = u.amount + excluded.amount;
    DELETE FROM chargeonce.cap_usage WHERE day < (now() AT TIME ZONE 'UTC')::date - 1;
END $$;

-- Workers without caps never check them, so every so often one adds up the changes in passing. It
-- has rows locked by then, and so must not wait for its turn.
CREATE FUNCTION chargeonce.fold_cap_changes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF pg_try_advisory_xact_lock(hashtext('chargeonce.cap_usage')) THEN
        PERFORM chargeonce.lock_cap_usage();
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER fold_cap_changes AFTER INSERT ON chargeonce.cap_changes FOR EACH ROW
WHEN (new.number % 16 = 0 AND current_setting('chargeonce.worker', true) <> '')
EXECUTE FUNCTION chargeonce.fold_cap_changes();

-- Holds those of the queued payments that would pass a cap if all were sent in the order given, and
-- returns their number. The caller moves the others to `sending` in the same READ COMMITTED
-- transaction. `caps` is {"usd": {"cap_run": 50000}}.
CREATE FUNCTION chargeonce.hold_over_cap(ids text[], versions integer[], caps jsonb)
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
              LATERAL (SELECT * FROM chargeonce.payments WHERE id = given.id OFFSET 0) p,
              LATERAL (SELECT * FROM chargeonce.cap_totals(p.customer_id, p.run_id, now())
                       UNION ALL SELECT NULL, 'cap_charge', p.id) t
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
                'It would make %s where --%s allows %s, in the smallest unit of %s.',
                payment.used[over] + admitted[payment.slots[over]] + payment.amount,
                replace(payment.names[over], '_', '-'), payment.limits[over], payment.currency);
        END IF;
    END LOOP;
    IF cardinality(held_ids) = 0 THEN
        RETURN 0;
    END IF;
    UPDATE chargeonce.payments p
    SET state = 'held', version = p.version + 1, owner = NULL, due_at = NULL,
        reason = h.reason, detail = h.detail, actor = NULL, note = NULL
    FROM unnest(held_ids, held_versions, reasons, details) h (id, version, reason, detail)
    WHERE p.id = ANY (held_ids) AND p.id = h.id AND p.version = h.version;
    GET DIAGNOSTICS held = ROW_COUNT;
    RETURN held;
END $$;
