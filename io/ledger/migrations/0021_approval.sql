-- The role that logged in, which no variable or flag can change. NULL in older decisions.
ALTER TABLE chargeonce.decisions ADD role text;

CREATE FUNCTION chargeonce.note_role() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    new.role := session_user;
    RETURN new;
END $$;

CREATE TRIGGER note_role BEFORE INSERT ON chargeonce.decisions FOR EACH ROW
EXECUTE FUNCTION chargeonce.note_role();

-- An amount as output_money of io/sys/output.h writes it: 7,999.00 USD.
CREATE FUNCTION chargeonce.money_text(amount numeric, currency text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT to_char(amount / unit, 'FM999,999,999,999,999,999,990' || CASE
               WHEN unit = 1000 THEN '.000'
               WHEN unit = 1 OR (currency IN ('isk', 'ugx') AND amount % 100 = 0) THEN ''
               ELSE '.00' END) || coalesce(' ' || upper(currency), '')
    FROM (SELECT CASE WHEN currency IN ('bif', 'clp', 'djf', 'gnf', 'jpy', 'kmf', 'krw', 'mga', 'pyg',
                                        'rwf', 'vnd', 'vuv', 'xaf', 'xof', 'xpf') THEN 1
                      WHEN currency IN ('bhd', 'jod', 'kwd', 'omr', 'tnd') THEN 1000
                      ELSE 100 END) major (unit)
$$;

-- Only the functions below write these two tables; see deploy/grants.sql.
CREATE TABLE chargeonce.run_senders (
    run_id  text COLLATE "C",
    role    text,
    sent_at timestamptz NOT NULL DEFAULT now(),  -- the latest time
    PRIMARY KEY (run_id, role)
);

-- The terms on which a payment or a refund was approved, perhaps before it arrived.
CREATE TABLE chargeonce.approved (
    decision    bigint NOT NULL,
    amount      bigint NOT NULL,  -- at most: a refund of the rest may turn out smaller
    id          text COLLATE "C" PRIMARY KEY,
    customer_id text COLLATE "C" NOT NULL,
    currency    text COLLATE "C" NOT NULL
);

-- The role that asked for it with `refund --file` or `refund --run`.
ALTER TABLE chargeonce.refunds ADD bulk_by text;

CREATE FUNCTION chargeonce.note_sender() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO chargeonce.run_senders VALUES (new.run_id, session_user)
    ON CONFLICT (run_id, role) DO UPDATE SET sent_at = now();
    RETURN new;
END $$;
REVOKE ALL ON FUNCTION chargeonce.note_sender FROM PUBLIC;

-- Every `send` writes the totals of each run that it names.
CREATE TRIGGER note_sender BEFORE INSERT ON chargeonce.run_expectations FOR EACH ROW
EXECUTE FUNCTION chargeonce.note_sender();

CREATE FUNCTION chargeonce.approval_is_on() RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM chargeonce.policy WHERE key = 'approval');

CREATE FUNCTION chargeonce.approval_of(id text, customer_id text, amount bigint, currency text)
RETURNS SETOF bigint LANGUAGE sql STABLE AS $$
    SELECT decision FROM chargeonce.approved a
    WHERE a.id = $1 AND a.customer_id = $2 AND a.amount >= $3 AND a.currency = $4
$$;

-- Whether it must not be sent while approval is on.
CREATE FUNCTION chargeonce.lacks_approval(id text, run_id text, customer_id text, amount bigint,
                                          currency text)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT bulk_by IS NOT NULL FROM chargeonce.refunds r WHERE r.id = $1),
                    run_id IS NOT NULL)
           AND NOT EXISTS (SELECT FROM chargeonce.approval_of($1, $3, $4, $5));
END $$;

-- What an approval would cover: of the run, or with NULL the bulk refunds of every run and of none.
CREATE FUNCTION chargeonce.awaiting_approval(run text, only_refunds boolean)
RETURNS TABLE (id text, customer_id text, amount bigint, currency text, bulk_by text)
LANGUAGE sql STABLE AS $$
    SELECT * FROM (
        SELECT id, customer_id, amount, currency, NULL FROM chargeonce.payments
        WHERE run_id = run AND state IN ('held', 'queued') AND NOT only_refunds
        UNION ALL
        SELECT id, customer_id, amount, currency, NULL FROM chargeonce.expected_payments e
        WHERE run_id = run AND NOT only_refunds
          AND NOT EXISTS (SELECT FROM chargeonce.payments WHERE id = e.id)
          AND NOT EXISTS (SELECT FROM chargeonce.run_pauses WHERE run_id = run AND canceled)
        UNION ALL
        SELECT id, customer_id,
               coalesce(amount, nullif(asked, 0), paid_amount,
                        (SELECT amount FROM chargeonce.payments WHERE id = r.refund_of)),
               currency, bulk_by
        FROM chargeonce.refunds r
        WHERE (run IS NULL OR run_id = run) AND state IN ('held', 'queued') AND bulk_by IS NOT NULL
    ) unsent
    WHERE (customer_id, amount, currency) IS NOT NULL
      AND NOT EXISTS (SELECT FROM chargeonce.approval_of(unsent.id, unsent.customer_id,
                                                         unsent.amount, unsent.currency))
$$;

-- Added up, it tells one set of payments from another with the same totals.
CREATE FUNCTION chargeonce.terms_hash(id text, customer_id text, amount bigint, currency text)
RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN hashtextextended(id || E'\n' || customer_id || E'\n' || currency, amount);

-- Why this session's role may not approve that, or NULL.
CREATE FUNCTION chargeonce.approval_objection(run text, only_refunds boolean) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM chargeonce.awaiting_approval(run, true) WHERE bulk_by = session_user) THEN
        RETURN format('the database role %s asked for these refunds, so another must approve them',
                      session_user);
    END IF;
    IF EXISTS (SELECT FROM chargeonce.run_senders WHERE run_id = run AND role = session_user)
        AND EXISTS (SELECT FROM chargeonce.awaiting_approval(run, only_refunds)
                    WHERE bulk_by IS NULL) THEN
        RETURN format('the database role %s sent run %s, so another must approve it',
                      session_user, run);
    END IF;
    RETURN CASE WHEN NOT has_function_privilege(session_user, 'chargeonce.approve'::regproc, 'EXECUTE')
                THEN format('the database role %s is no approver; see deploy/grants.sql',
                            session_user) END;
END $$;

-- Approves what awaits it, in the name of a decision of this transaction, if that is still what was
-- shown. Returns the count.
CREATE FUNCTION chargeonce.approve(run text, only_refunds boolean, shown_hash numeric, entry bigint)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    objection text := chargeonce.approval_objection(run, only_refunds);
    total bigint;
BEGIN
    IF objection IS NOT NULL THEN
        RAISE '%', objection;
    END IF;
    WITH added AS (
        INSERT INTO chargeonce.approved
        SELECT entry, amount, id, customer_id, currency
        FROM chargeonce.awaiting_approval(run, only_refunds) ORDER BY id COLLATE "C"
        ON CONFLICT (id) DO UPDATE
        SET (decision, amount, customer_id, currency)
            = (entry, excluded.amount, excluded.customer_id, excluded.currency)
        RETURNING *)
    SELECT count(*) INTO total FROM added
    HAVING sum(chargeonce.terms_hash(id, customer_id, amount, currency)) = shown_hash;
    IF total IS NULL THEN
        RAISE 'what awaits approval has changed since it was shown; look again';
    END IF;
    UPDATE chargeonce.decisions SET payments = total
    WHERE id = entry AND action = 'approve' AND role = session_user AND at = now();
    IF NOT found THEN
        RAISE 'an approval needs its entry in chargeonce.decisions';
    END IF;
    RETURN total;
END $$;
REVOKE ALL ON FUNCTION chargeonce.approve FROM PUBLIC;

CREATE CONSTRAINT TRIGGER changes_facts AFTER INSERT ON chargeonce.decisions
INITIALLY DEFERRED FOR EACH ROW WHEN (new.action = 'approve')
EXECUTE FUNCTION chargeonce.raise_facts_version();

-- Has approval_lifts_hold look at these rows again. The lock keeps `resume --run` from missing one.
CREATE FUNCTION chargeonce.queue_approved(ids text[], by_actor text, with_note text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    total bigint;
BEGIN
    PERFORM FROM chargeonce.run_pauses FOR SHARE;
    UPDATE chargeonce.operations p SET version = version + 1, actor = by_actor, note = with_note
    WHERE id = ANY (ids) AND state = 'held' AND reason = 'unapproved'
      AND NOT chargeonce.lacks_approval(id, run_id, customer_id, amount, currency);
    GET DIAGNOSTICS total = ROW_COUNT;
    RETURN total;
END $$;
REVOKE ALL ON FUNCTION chargeonce.queue_approved FROM PUBLIC;

-- No row is written as held for an approval that it has. A pause of its run takes over at once, so
-- that a canary finds it; whatever else stands in its way is for the workers' rules.
CREATE FUNCTION chargeonce.approval_lifts_hold() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM chargeonce.approval_of(new.id, new.customer_id, new.amount,
                                                      new.currency)) THEN
        RETURN new;
    END IF;
    IF EXISTS (SELECT FROM chargeonce.run_pauses WHERE run_id = new.run_id AND NOT canceled
               AND paused_at > coalesce(new.released_at, '-infinity')) THEN
        new.reason := 'run_paused';
    ELSE
        new.state := 'queued';
        new.reason := NULL;
        new.due_at := now();
    END IF;
    RETURN new;
END $$;

-- The fence behind the rules: without leave to send, no worker calls Stripe.
CREATE FUNCTION chargeonce.approval_guards_send() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF chargeonce.lacks_approval(new.id, new.run_id, new.customer_id, new.amount, new.currency) THEN
        RAISE '% cannot be sent without approval', new.id;
    END IF;
    RETURN new;
END $$;

-- Triggers fire in the order of their names, so these come before payment_changes.
CREATE TRIGGER approval_lifts_hold BEFORE INSERT OR UPDATE ON chargeonce.payments FOR EACH ROW
WHEN (new.state = 'held' AND new.reason = 'unapproved')
EXECUTE FUNCTION chargeonce.approval_lifts_hold();
CREATE TRIGGER approval_lifts_hold BEFORE UPDATE ON chargeonce.refunds FOR EACH ROW
WHEN (new.state = 'held' AND new.reason = 'unapproved')
EXECUTE FUNCTION chargeonce.approval_lifts_hold();
CREATE TRIGGER approval_guards_insert BEFORE INSERT ON chargeonce.payments FOR EACH ROW
WHEN (new.state = 'sending' AND new.run_id IS NOT NULL)
EXECUTE FUNCTION chargeonce.approval_guards_send();
CREATE TRIGGER approval_guards_update BEFORE UPDATE ON chargeonce.payments FOR EACH ROW
WHEN (new.state = 'sending' AND old.state <> 'sending' AND new.run_id IS NOT NULL)
EXECUTE FUNCTION chargeonce.approval_guards_send();
CREATE TRIGGER approval_guards_update BEFORE UPDATE ON chargeonce.refunds FOR EACH ROW
WHEN (new.state = 'sending' AND old.state <> 'sending')
EXECUTE FUNCTION chargeonce.approval_guards_send();

-- They are enabled only while approval is on, so that no other ledger pays for them.
CREATE FUNCTION chargeonce.switch_approval_triggers() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    each record;
BEGIN
    PERFORM chargeonce.lock_operations();
    FOR each IN SELECT tgrelid::regclass AS on_table, tgname FROM pg_trigger
                WHERE tgrelid IN ('chargeonce.payments'::regclass, 'chargeonce.refunds'::regclass)
                  AND starts_with(tgname, 'approval_') LOOP
        EXECUTE format('ALTER TABLE %s %s TRIGGER %I', each.on_table,
                       CASE WHEN chargeonce.approval_is_on() THEN 'ENABLE' ELSE 'DISABLE' END,
                       each.tgname);
    END LOOP;
END $$;

SELECT chargeonce.switch_approval_triggers();

-- Whoever can send could turn approval off, send, and turn it on again. The owner can remove any
-- guard, and is only kept from doing so in passing.
CREATE FUNCTION chargeonce.may_end_approval(since timestamptz) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT has_function_privilege(session_user, proc.oid, 'EXECUTE')
           AND (NOT has_table_privilege(session_user, 'chargeonce.payments', 'INSERT')
                OR pg_has_role(session_user, proowner, 'MEMBER'))
           AND NOT EXISTS (SELECT FROM chargeonce.run_senders
                           WHERE role = session_user AND sent_at >= since)
           AND NOT EXISTS (SELECT FROM chargeonce.refunds
                           WHERE bulk_by = session_user AND created_at >= since)
    FROM pg_proc proc WHERE proc.oid = 'chargeonce.approve'::regproc
$$;

CREATE FUNCTION chargeonce.policy_changes() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF old.key = 'approval' AND NOT chargeonce.may_end_approval(old.set_at) THEN
        RAISE 'the database role % may not turn approval off; that takes an approver who does not send',
              session_user;
    END IF;
    IF old.key <> 'approval' AND has_table_privilege(session_user, 'chargeonce.policy', 'DELETE')
        AND NOT has_table_privilege(session_user, 'chargeonce.policy', 'UPDATE') THEN
        RAISE 'the database role % may unset nothing but approval', session_user;
    END IF;
    IF 'approval' IN (old.key, new.key) THEN
        PERFORM chargeonce.switch_approval_triggers();
    END IF;
    RETURN NULL;
END $$;
REVOKE ALL ON FUNCTION chargeonce.policy_changes FROM PUBLIC;

CREATE TRIGGER policy_changes AFTER INSERT OR UPDATE OR DELETE ON chargeonce.policy FOR EACH ROW
EXECUTE FUNCTION chargeonce.policy_changes();
