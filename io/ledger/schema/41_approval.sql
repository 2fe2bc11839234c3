-- A second role's approval of runs, of refunds and of passing a cap. Who may give it rests on the
-- grants of deploy/grants.sql: an approver may execute chargeonce.approve, and no sender may write
-- `approved`.

CREATE OR REPLACE FUNCTION chargeonce.approval_is_on() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM chargeonce.policy WHERE key = 'approval');
END $$;

-- The Stripe options that say who gets a payment's money, or NULL without any. It picks the same ones as
-- stripe_options_split in core/payment/.
CREATE OR REPLACE FUNCTION chargeonce.split_of(options text) RETURNS jsonb LANGUAGE sql STABLE
RETURN CASE WHEN options IS NOT NULL THEN nullif(jsonb_strip_nulls(jsonb_build_object(
    'transfer_data', options::jsonb -> 'transfer_data', 'on_behalf_of', options::jsonb -> 'on_behalf_of',
    'application_fee_amount', options::jsonb -> 'application_fee_amount')), '{}') END;

-- The decision that approved these terms, if any. A refund of the rest may turn out smaller.
CREATE OR REPLACE FUNCTION chargeonce.approval_of(id text, customer_id text, amount bigint,
                                                  currency text, split jsonb)
RETURNS SETOF bigint LANGUAGE sql STABLE AS $$
    SELECT decision FROM chargeonce.approved a
    WHERE a.id = $1 AND a.customer_id = $2 AND a.currency = $4 AND a.split IS NOT DISTINCT FROM $5
      AND (a.amount = $3 OR (a.amount > $3 AND starts_with($1, chargeonce.refund_row_id(''))))
$$;

-- The caps that the row is released from, and that no approver has let it pass.
CREATE OR REPLACE FUNCTION chargeonce.unapproved_caps(id text, waived text[])
RETURNS SETOF text LANGUAGE sql STABLE AS $$
    SELECT cap FROM unnest(waived) cap
    WHERE starts_with(cap, 'cap_')
      AND NOT EXISTS (SELECT FROM chargeonce.approved a WHERE a.id = $1 AND cap = ANY (a.caps))
$$;

-- Gives a row if it must not be sent while approval is on: a payment of a run, a refund, or anything
-- that is released from a cap. A statement over many rows takes this in, and so saves a call for each.
CREATE OR REPLACE FUNCTION chargeonce.missing_approval(id text, run_id text, customer_id text,
                                                       amount bigint, currency text, waived text[],
                                                       options text)
RETURNS SETOF boolean LANGUAGE sql STABLE AS $$
    SELECT true
    WHERE ((run_id IS NOT NULL OR starts_with($1, chargeonce.refund_row_id('')))
           AND NOT EXISTS (SELECT FROM chargeonce.approval_of($1, $3, $4, $5, chargeonce.split_of($7)) OFFSET 0))
          OR (waived IS NOT NULL AND EXISTS (SELECT FROM chargeonce.unapproved_caps($1, $6)))
$$;

CREATE OR REPLACE FUNCTION chargeonce.lacks_approval(id text, run_id text, customer_id text,
                                                     amount bigint, currency text, waived text[],
                                                     options text)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM chargeonce.missing_approval($1, $2, $3, $4, $5, $6, $7));
END $$;

-- What an approval would cover: of the run, of the ids, or with both NULL of the whole ledger. Only a
-- run's approval reaches payments that have yet to arrive. `caps` are those that it would pass, or
-- NULL, and `askers` the roles that asked for that, for a retry or for the refund.
CREATE OR REPLACE FUNCTION chargeonce.awaiting_approval(run text, only_refunds boolean, ids text[])
RETURNS TABLE (id text, customer_id text, amount bigint, currency text, run_id text, is_refund boolean,
               caps text[], askers text[], split jsonb)
LANGUAGE sql STABLE AS $$
    SELECT id, customer_id, amount, currency, run_id, is_refund, caps, askers, split
    FROM (
        SELECT id, customer_id, amount, currency, run_id, false AS is_refund, waived,
               askers, run_id IS NOT NULL AS needs_approval, chargeonce.split_of(stripe_options) AS split
        FROM chargeonce.payments WHERE state IN ('held', 'queued') AND NOT only_refunds
        UNION ALL
        SELECT id, customer_id, amount, currency, run_id, false, NULL, NULL, true, split
        FROM chargeonce.expected_payments e
        WHERE run IS NOT NULL AND NOT only_refunds AND NOT chargeonce.run_is_canceled(run)
          AND NOT EXISTS (SELECT FROM chargeonce.payments WHERE id = e.id)
        UNION ALL
        SELECT id, customer_id,
               coalesce(amount, nullif(asked, 0), paid_amount,
                        (SELECT amount FROM chargeonce.payments WHERE id = r.refund_of)),
               currency, run_id, true, waived,
               askers || asked_by || ARRAY(SELECT role FROM chargeonce.run_senders s WHERE s.run_id = r.id),
               true, NULL
        FROM chargeonce.refunds r WHERE state IN ('held', 'queued')
    ) unsent,
    LATERAL (SELECT CASE WHEN waived IS NOT NULL THEN (
        SELECT array_agg(cap ORDER BY cap) FROM chargeonce.unapproved_caps(unsent.id, waived) cap) END)
        to_pass (caps)
    WHERE (run IS NULL OR run_id = run) AND (ids IS NULL OR id = ANY (ids))
      AND (customer_id, amount, currency) IS NOT NULL
      AND (caps IS NOT NULL
           OR (needs_approval AND NOT EXISTS (
                   SELECT FROM chargeonce.approval_of(unsent.id, unsent.customer_id, unsent.amount,
                                                      unsent.currency, unsent.split) OFFSET 0)))
$$;

-- Added up, it tells one set of payments from another with the same totals.
CREATE OR REPLACE FUNCTION chargeonce.terms_hash(id text, customer_id text, amount bigint, currency text,
                                                 split jsonb, caps text[])
RETURNS bigint LANGUAGE sql STABLE
RETURN hashtextextended(concat_ws(E'\n', id, customer_id, currency, split, caps), amount);

-- Why this session's role may not approve that as it stands, or NULL. Both searches narrow the rows
-- before they ask which of them await approval, since that takes a probe for each.
CREATE OR REPLACE FUNCTION chargeonce.approval_objection(run text, only_refunds boolean, ids text[])
RETURNS text LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    sent_runs text[] := ARRAY(SELECT run_id FROM chargeonce.run_senders WHERE role = session_user);
    own record;
    differing text[];
    altered record;
BEGIN
    SELECT bool_or(caps IS NOT NULL AND session_user = ANY (askers)) AS has_waiver,
           bool_or(is_refund AND session_user = ANY (askers)) AS has_refund,
           min(id) FILTER (WHERE session_user = ANY (askers)) AS retried_id,
           min(run_id) FILTER (WHERE NOT is_refund AND run_id = ANY (sent_runs)) AS run_id
    INTO own FROM chargeonce.awaiting_approval(run, only_refunds, ids)
    WHERE session_user = ANY (askers) OR run_id = ANY (sent_runs);
    IF own.has_refund THEN
        RETURN format('the database role %s asked for these refunds, so another must approve them',
                      session_user);
    ELSIF own.has_waiver THEN
        RETURN format('the database role %s asked to pass the cap, so another must approve that',
                      session_user);
    ELSIF own.retried_id IS NOT NULL THEN
        RETURN format('the database role %s asked to retry %s, so another must approve it',
                      session_user, own.retried_id);
    ELSIF own.run_id IS NOT NULL THEN
        RETURN format('the database role %s sent run %s, so another must approve it',
                      session_user, own.run_id);
    ELSIF NOT has_function_privilege(session_user, 'chargeonce.approve'::regproc, 'EXECUTE') THEN
        RETURN format('the database role %s is no approver; grants.sql makes one', session_user);
    END IF;
    -- The first command with an id wins, and it need not have been the file's.
    differing := ARRAY(
        SELECT id FROM chargeonce.payments p JOIN chargeonce.expected_payments e USING (id)
        WHERE p.state IN ('held', 'queued') AND NOT only_refunds
          AND (run IS NULL OR p.run_id = run) AND (ids IS NULL OR id = ANY (ids))
          AND ((p.customer_id, p.amount, p.currency) <> (e.customer_id, e.amount, e.currency)
               OR chargeonce.split_of(p.stripe_options) IS DISTINCT FROM e.split));
    SELECT count(*), min(id) AS example INTO altered
    FROM chargeonce.awaiting_approval(run, only_refunds, differing) WHERE cardinality(differing) > 0;
    RETURN CASE WHEN altered.count > 0 THEN format(
        'the ledger has another customer, amount, currency or split than the file that was sent for %s%s; '
        'an operator must `cancel` what differs', altered.example,
        ' and ' || nullif(altered.count - 1, 0) || ' more') END;
END $$;

-- Approves what awaits it, in the name of a decision of this transaction, if that is still what was
-- shown. Returns the count.
CREATE OR REPLACE FUNCTION chargeonce.approve(run text, only_refunds boolean, shown_hash numeric,
                                              entry bigint, ids text[] DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    objection text := chargeonce.approval_objection(run, only_refunds, ids);
    total bigint;
BEGIN
    IF objection IS NOT NULL THEN
        RAISE '%', objection;
    END IF;
    WITH awaiting AS MATERIALIZED (
        SELECT * FROM chargeonce.awaiting_approval(run, only_refunds, ids)
    ), added AS (
        INSERT INTO chargeonce.approved AS a (decision, amount, id, customer_id, currency, split, caps)
        SELECT entry, amount, id, customer_id, currency, split, caps FROM awaiting ORDER BY id COLLATE "C"
        ON CONFLICT (id) DO UPDATE
        SET (decision, amount, customer_id, currency, split, caps)
            = (entry, excluded.amount, excluded.customer_id, excluded.currency, excluded.split,
               a.caps || excluded.caps)
    )
    SELECT count(*) INTO total FROM awaiting
    HAVING sum(chargeonce.terms_hash(id, customer_id, amount, currency, split, caps)) = shown_hash;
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

-- Ends the hold of those that have their approval. In a paused run they are held for that at once, so
-- that a canary finds them; whatever else stands in their way is for the workers' rules. The lock on
-- the runs keeps `resume --run` from missing one.
CREATE OR REPLACE FUNCTION chargeonce.queue_approved(ids text[], by_actor text, with_note text)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    signed jsonb := jsonb_build_object('actor', by_actor, 'note', with_note, 'detail', NULL);
    to_pause jsonb := signed || '{"reason": "run_paused"}';
    to_queue jsonb := signed || '{"state": "queued", "reason": null}';
BEGIN
    PERFORM FROM chargeonce.run_states FOR SHARE;
    RETURN cardinality(chargeonce.write(ARRAY(
        SELECT (id, version, CASE WHEN run_id IN (SELECT run_id FROM chargeonce.run_states
                                                  WHERE chargeonce.run_is_paused(run_id))
                                  THEN to_pause ELSE to_queue END)::chargeonce.change
        FROM chargeonce.operations
        WHERE id = ANY (ids) AND state = 'held' AND reason = 'unapproved'
          AND NOT EXISTS (SELECT FROM chargeonce.missing_approval(id, run_id, customer_id, amount,
                                                                  currency, waived, stripe_options) OFFSET 0)
        ORDER BY id FOR NO KEY UPDATE)));
END $$;
REVOKE ALL ON FUNCTION chargeonce.queue_approved FROM PUBLIC;

-- A step of the writer, for a payment's new attempt. Its approval ends for the caps that it is no
-- longer released from, and ends wholly if the role that gave it has chosen another method. Anybody
-- may call it: it takes back nothing else.
CREATE OR REPLACE FUNCTION chargeonce.trim_approval(payment text, has_new_method boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM chargeonce.approved a USING chargeonce.decisions d
    WHERE has_new_method AND a.id = payment AND d.id = a.decision AND d.role = session_user;
    UPDATE chargeonce.approved a SET caps = ARRAY(SELECT unnest(a.caps) INTERSECT SELECT unnest(p.waived))
    FROM chargeonce.payments p WHERE a.id = payment AND p.id = payment AND a.caps IS NOT NULL;
END $$;

-- Guards

-- No worker calls Stripe for a row that is not `sending`. guard_move keeps an unapproved row from
-- becoming so, and this keeps one from entering so. It runs once a statement.
CREATE OR REPLACE FUNCTION chargeonce.guard_approval() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    unapproved text;
BEGIN
    IF chargeonce.approval_is_on() THEN
        SELECT id INTO unapproved FROM added
        WHERE state = 'sending'
          AND chargeonce.lacks_approval(id, run_id, customer_id, amount, currency, waived, stripe_options);
        IF found THEN
            RAISE '% cannot be sent without approval', unapproved;
        END IF;
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER guard_approval AFTER INSERT ON chargeonce.payments
REFERENCING NEW TABLE AS added EXECUTE FUNCTION chargeonce.guard_approval();
CREATE OR REPLACE TRIGGER guard_approval AFTER INSERT ON chargeonce.refunds
REFERENCING NEW TABLE AS added EXECUTE FUNCTION chargeonce.guard_approval();

-- A decision names the role that logged in, which no variable or flag can change.
CREATE OR REPLACE FUNCTION chargeonce.note_role() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    new.role := session_user;
    RETURN new;
END $$;

CREATE OR REPLACE TRIGGER note_role BEFORE INSERT ON chargeonce.decisions FOR EACH ROW
EXECUTE FUNCTION chargeonce.note_role();

-- Notes that this session's role publishes payments of these runs, which it then may not approve. A
-- refund has no run until it is in the ledger, so its row's id stands for one. Anybody may call it.
CREATE OR REPLACE FUNCTION chargeonce.note_sending(runs text[]) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO chargeonce.run_senders SELECT DISTINCT run, session_user FROM unnest(runs) run ORDER BY 1
    ON CONFLICT (run_id, role) DO UPDATE SET sent_at = now()
$$;

-- Nobody sends a run without being noted as its sender: every `send` writes the run's totals.
CREATE OR REPLACE FUNCTION chargeonce.note_sender() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM chargeonce.note_sending(ARRAY[new.run_id]);
    RETURN new;
END $$;

CREATE OR REPLACE TRIGGER note_sender BEFORE INSERT ON chargeonce.run_expectations FOR EACH ROW
EXECUTE FUNCTION chargeonce.note_sender();

-- Whoever can send could turn approval off or raise a cap, send, and put it back. The owner can remove
-- any guard, and is only kept from doing so in passing.
CREATE OR REPLACE FUNCTION chargeonce.may_end_approval(since timestamptz) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT has_function_privilege(session_user, proc.oid, 'EXECUTE')
           AND (NOT has_table_privilege(session_user, 'chargeonce.payments', 'INSERT')
                OR (pg_has_role(session_user, proowner, 'MEMBER')
                    AND NOT EXISTS (SELECT FROM chargeonce.operations
                                    WHERE session_user = ANY (askers) AND state = 'held'
                                      AND reason = 'unapproved')))
           AND NOT EXISTS (SELECT FROM chargeonce.run_senders
                           WHERE role = session_user AND sent_at >= since)
           AND NOT EXISTS (SELECT FROM chargeonce.refunds
                           WHERE asked_by = session_user AND created_at >= since)
    FROM pg_proc proc WHERE proc.oid = 'chargeonce.approve'::regproc
$$;

-- Whether a change of the policy's item removes a cap or may raise it. `after` is NULL for a removal.
-- The key of a cap names its currency, so its values compare as they are written.
CREATE OR REPLACE FUNCTION chargeonce.loosens_cap(key text, before text, after text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN starts_with(key, 'cap-')
       AND (substring(after FROM '^[0-9]+(?:[.][0-9]+)?$')::numeric
            <= substring(before FROM '^[0-9]+(?:[.][0-9]+)?$')::numeric) IS NOT TRUE;

-- With approval on, it takes an approver to end that or to loosen a cap, and an approver changes
-- nothing else. Being STABLE, this sees the policy as it was before the statement, for all its rows.
CREATE OR REPLACE FUNCTION chargeonce.guard_policy() RETURNS trigger LANGUAGE plpgsql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    since timestamptz := (SELECT set_at FROM chargeonce.policy WHERE key = 'approval');
BEGIN
    IF old.key = 'approval' OR (since IS NOT NULL AND chargeonce.loosens_cap(
            old.key, old.value, CASE WHEN new.key = old.key THEN new.value END)) THEN
        IF NOT chargeonce.may_end_approval(coalesce(since, old.set_at)) THEN
            RAISE 'the database role % may not %; that takes an approver who does not send',
                  session_user, CASE old.key WHEN 'approval' THEN 'turn approval off'
                                ELSE format('raise or remove %s while approval is on', old.key) END;
        END IF;
    ELSIF has_table_privilege(session_user, 'chargeonce.policy', 'DELETE')
        AND NOT has_table_privilege(session_user, 'chargeonce.policy', 'UPDATE') THEN
        RAISE 'the database role % may unset only approval and, while that is on, a cap', session_user;
    END IF;
    RETURN coalesce(new, old);
END $$;
REVOKE ALL ON FUNCTION chargeonce.guard_policy FROM PUBLIC;

CREATE OR REPLACE TRIGGER guard_policy BEFORE UPDATE OR DELETE ON chargeonce.policy FOR EACH ROW
EXECUTE FUNCTION chargeonce.guard_policy();

-- For an approver, who has no right to update the policy. Anybody may call it: it makes only those
-- changes for which guard_policy checks the role.
CREATE OR REPLACE FUNCTION chargeonce.raise_caps(items json, actor text) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item record;
BEGIN
    FOR item IN SELECT * FROM json_each_text(items) LOOP
        UPDATE chargeonce.policy SET value = item.value, set_at = now(), set_by = actor
        WHERE key = item.key AND chargeonce.loosens_cap(key, value, item.value)
          AND EXISTS (SELECT FROM chargeonce.policy WHERE key = 'approval');
        IF NOT found AND NOT EXISTS (SELECT FROM chargeonce.policy
                                     WHERE (key, value) = (item.key, item.value)) THEN
            RAISE 'the database role % may not set %; an approver may only raise a cap, while approval '
                  'is on', session_user, item.key;
        END IF;
    END LOOP;
END $$;
