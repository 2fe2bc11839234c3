-- A fresh ledger, as PostgreSQL 15 prints it. Written by tests/dump.sh.

CREATE SCHEMA chargeonce;

CREATE TYPE chargeonce.change AS (
	id text COLLATE pg_catalog."C",
	version integer,
	columns jsonb
);

CREATE TYPE chargeonce.need AS ENUM (
    'resend',
    'send',
    'parked',
    'follow_up'
);

CREATE TYPE chargeonce.state AS ENUM (
    'held',
    'queued',
    'sending',
    'unknown',
    'processing',
    'succeeded',
    'declined',
    'rejected',
    'canceled',
    'imported'
);

CREATE TABLE chargeonce.operations (
    amount bigint,
    worker bigint,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    first_sent_at timestamp with time zone,
    last_sent_at timestamp with time zone,
    key_sent_at timestamp with time zone,
    due_at timestamp with time zone,
    released_at timestamp with time zone,
    state chargeonce.state NOT NULL,
    version integer DEFAULT 1 NOT NULL,
    attempt integer DEFAULT 1 NOT NULL,
    checks integer DEFAULT 0 NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    customer_id text COLLATE pg_catalog."C",
    currency text COLLATE pg_catalog."C",
    run_id text COLLATE pg_catalog."C",
    event_id text COLLATE pg_catalog."C",
    payment_method text,
    description text,
    metadata text,
    idempotency_key text,
    endpoint text,
    api_version text,
    request text,
    stripe_id text COLLATE pg_catalog."C",
    request_id text,
    reason text,
    detail text,
    waived text[],
    actor text,
    note text,
    used_method text,
    advice text,
    need chargeonce.need,
    stripe_options text,
    paused_at timestamp with time zone,
    askers text[],
    method_type text,
    account_refusals integer[],
    CONSTRAINT has_no_charges CHECK (((endpoint IS NOT NULL) AND (endpoint = 'refunds'::text))) NO INHERIT,
    CONSTRAINT is_empty CHECK (false) NO INHERIT
);

CREATE TYPE chargeonce.move AS (
	before chargeonce.operations,
	after chargeonce.operations
);

CREATE TYPE chargeonce.run_state AS ENUM (
    'paused',
    'canceled',
    'canceled_and_paused',
    'refunded',
    'refunds_paused'
);

CREATE FUNCTION chargeonce.absent_from_run(run text) RETURNS TABLE(id text, customer_id text, amount bigint, currency text, state chargeonce.state)
    LANGUAGE sql STABLE
    AS $$
    SELECT e.id, e.customer_id, e.amount, e.currency, p.state
    FROM chargeonce.expected_payments e
    LEFT JOIN chargeonce.payments p ON p.id = e.id
        AND (p.amount IS NULL
             OR (p.customer_id, p.amount, p.currency) = (e.customer_id, e.amount, e.currency))
    WHERE e.run_id = run AND (p.run_id IS DISTINCT FROM run OR p.amount IS NULL)
$$;

CREATE FUNCTION chargeonce.account_hold(code text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT subject FROM chargeonce.decline_subjects
    WHERE reason = code AND subject IN ('account_limit', 'account_blocked')
$$;

CREATE FUNCTION chargeonce.account_holds(moves chargeonce.move[]) RETURNS chargeonce.change[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    refused chargeonce.operations[] := ARRAY(
        SELECT after FROM unnest(moves)
        WHERE CASE WHEN (after).state IN ('declined', 'rejected')
                        AND (before).state IN ('sending', 'unknown', 'processing')
                   THEN chargeonce.account_hold((after).reason) IS NOT NULL
                        AND chargeonce.is_charge((after).endpoint) AND (after).idempotency_key IS NOT NULL
                        AND NOT chargeonce.run_is_canceled((after).run_id)
                        AND ((after).last_sent_at < (SELECT lost_before FROM chargeonce.place)) IS NOT TRUE
                   END);
BEGIN
    -- Stripe suspects the account itself.
    IF EXISTS (SELECT FROM unnest(moves) WHERE (after).reason = 'anomalous_money_movement_request'
                                           AND (after).state <> (before).state) THEN
        INSERT INTO chargeonce.pauses (cause, detail)
        VALUES ('rejections', 'Stripe has refused a request as anomalous_money_movement_request; '
                              'ask Stripe why, then run `chargeonce resume`')
        ON CONFLICT DO NOTHING;
    END IF;
    IF refused = '{}' THEN
        RETURN NULL;
    END IF;
    INSERT INTO chargeonce.superseded_intents (stripe_id, payment_id)
    SELECT stripe_id, id FROM unnest(refused) WHERE starts_with(stripe_id, 'pi_') ON CONFLICT DO NOTHING;
    -- The attempt uses up none of the schedule's waits. The lock is that of keep_schedule.
    PERFORM pg_advisory_xact_lock_shared(hashtext('chargeonce.retries'));
    UPDATE chargeonce.retries SET first_attempt = first_attempt + 1
    WHERE payment_id = ANY (ARRAY(SELECT id FROM unnest(refused)));
    RETURN ARRAY(
        SELECT (id, version, chargeonce.after_refusal(p, attempt) || jsonb_build_object(
                   'reason', chargeonce.account_hold(reason), 'detail', concat_ws(': ', reason, detail))
               )::chargeonce.change
        FROM unnest(refused) p);
END $$;

CREATE FUNCTION chargeonce.after_refusal(p chargeonce.operations, refused integer) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN jsonb_build_object('state', 'held', 'attempt', (refused + 1), 'account_refusals', ((p).account_refusals || refused), 'waived', array_remove((p).waived, 'maybe_paid'::text), 'advice', NULL::unknown, 'checks', 0, 'key_sent_at', NULL::unknown, 'request', NULL::unknown, 'request_id', NULL::unknown, 'stripe_id', NULL::unknown, 'used_method', NULL::unknown, 'method_type', NULL::unknown);

CREATE FUNCTION chargeonce.announce(moves chargeonce.move[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT chargeonce.results_are_wanted() THEN
        RETURN;
    END IF;
    PERFORM chargeonce.announce_payments(ARRAY(
        SELECT (after).id FROM unnest(moves)
        WHERE chargeonce.is_charge((after).endpoint) AND CASE
            WHEN (before).version = 0 THEN (after).state NOT IN ('queued', 'sending', 'imported')
                                           AND (after).reason IS DISTINCT FROM 'imported'
            ELSE (after).state NOT IN ((before).state, 'sending') AND (before).state <> 'imported'
                 AND ((before).state, (after).state) <> ('sending', 'queued') END));
    PERFORM chargeonce.announce_again(
        array_agg(r.refund_of), array_agg(r.refund_id),
        array_agg(jsonb_build_object('refund', jsonb_build_object(
            'refundId', r.refund_id, 'state', r.state, 'amountCents', r.amount,
            'stripeId', r.stripe_id, 'reason', r.reason, 'actor', r.actor))))
    FROM unnest(moves), LATERAL (SELECT * FROM chargeonce.refunds WHERE id = (after).id OFFSET 0) r
    WHERE NOT chargeonce.is_charge((after).endpoint)
      AND (after).state NOT IN ((before).state, 'queued', 'sending')
      AND (SELECT state > 'processing' FROM chargeonce.payments WHERE id = r.refund_of)
    HAVING count(*) > 0;
END $$;

CREATE FUNCTION chargeonce.announce_again(payment_ids text[], subjects text[], news jsonb[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    round record;
BEGIN
    -- A round has at most one event of each payment.
    FOR round IN
        SELECT array_agg(id) AS ids, array_agg(subject) AS subjects, array_agg(item) AS news
        FROM (SELECT *, row_number() OVER (PARTITION BY id ORDER BY place) AS rank
              FROM unnest(payment_ids, subjects, news) WITH ORDINALITY e (id, subject, item, place)) ranked
        GROUP BY rank ORDER BY rank
    LOOP
        PERFORM chargeonce.write(ARRAY(
            SELECT (id, version, '{}')::chargeonce.change FROM chargeonce.payments
            WHERE id = ANY (round.ids) ORDER BY id FOR NO KEY UPDATE));
        INSERT INTO chargeonce.results (key, event)
        SELECT e.id, (event::jsonb || jsonb_build_object(
                         'actor', NULL, 'refundedCents', refunded, 'disputedCents', disputed,
                         'netCents', net) || item)::json
        FROM unnest(round.ids, round.subjects, round.news) e (id, subject, item),
             LATERAL (SELECT chargeonce.event_of(p, subject) AS event FROM chargeonce.payments p
                      WHERE id = e.id OFFSET 0) payment,
             LATERAL (SELECT * FROM chargeonce.net_amounts WHERE id = e.id OFFSET 0) amounts;
    END LOOP;
END $$;

CREATE FUNCTION chargeonce.announce_payments(ids text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO chargeonce.results (key, event)
    SELECT (p).id, CASE WHEN (p).state NOT IN ('declined', 'rejected') THEN event ELSE (
               SELECT (event::jsonb || jsonb_build_object(
                          'detail', coalesce(c.detail, (p).detail), 'advice', (p).advice,
                          'paymentMethodId', coalesce((p).used_method, (p).payment_method),
                          'collection', stage, 'nextRetryAt', chargeonce.utc_text(next_retry_at)))::json
               FROM chargeonce.collection c WHERE c.id = (p).id) END
    FROM unnest(ids) given (id),
         LATERAL (SELECT p, chargeonce.event_of(p, p.state::text) AS event
                  FROM chargeonce.payments p WHERE p.id = given.id OFFSET 0) payment;
END $$;

CREATE FUNCTION chargeonce.announce_reversals(stripe_ids text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM chargeonce.announce_again(
        array_agg(r.payment_id), array_agg(r.stripe_id),
        array_agg(jsonb_build_object('reversal', jsonb_build_object(
            'kind', r.kind, 'stripeId', r.stripe_id, 'status', r.status, 'amountCents', r.amount,
            'reason', r.reason, 'respondBy', chargeonce.utc_text(r.respond_by)))))
    FROM chargeonce.reversals r
    WHERE (SELECT chargeonce.results_are_wanted()) AND r.stripe_id = ANY (stripe_ids)
      AND r.paid_id = (SELECT stripe_id FROM chargeonce.payments WHERE id = r.payment_id)
    HAVING count(*) > 0;
END $$;

CREATE FUNCTION chargeonce.approval_is_on() RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN EXISTS (SELECT FROM chargeonce.policy WHERE key = 'approval');
END $$;

CREATE FUNCTION chargeonce.approval_objection(run text, only_refunds boolean, ids text[]) RETURNS text
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_custom_plan'
    SET jit TO 'off'
    AS $$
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

CREATE FUNCTION chargeonce.approval_of(id text, customer_id text, amount bigint, currency text, split jsonb) RETURNS SETOF bigint
    LANGUAGE sql STABLE
    AS $_$
    SELECT decision FROM chargeonce.approved a
    WHERE a.id = $1 AND a.customer_id = $2 AND a.currency = $4 AND a.split IS NOT DISTINCT FROM $5
      AND (a.amount = $3 OR (a.amount > $3 AND starts_with($1, chargeonce.refund_row_id(''))))
$_$;

CREATE FUNCTION chargeonce.approve(run text, only_refunds boolean, shown_hash numeric, entry bigint, ids text[] DEFAULT NULL::text[]) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET plan_cache_mode TO 'force_custom_plan'
    SET jit TO 'off'
    AS $$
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

CREATE FUNCTION chargeonce.arrive(is_checked boolean) RETURNS void
    LANGUAGE sql
    AS $$
    UPDATE chargeonce.place
    SET home = present.home, timeline = present.timeline, site = DEFAULT, arrived_at = now(),
        noticed_in = NULL, server_started_at = CASE WHEN is_checked THEN present.server_started_at END
    FROM chargeonce.present_place() present
$$;

CREATE FUNCTION chargeonce.await_card(payment text, why text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    was_told boolean := (SELECT detail IS NOT NULL FROM chargeonce.retries WHERE payment_id = payment);
    is_told boolean;
BEGIN
    UPDATE chargeonce.retries
    SET stage = CASE WHEN due_at <= tried_at THEN 'waiting_for_customer' ELSE stage END,
        detail = CASE WHEN due_at <= tried_at THEN why ELSE detail END,
        due_at = CASE WHEN due_at > tried_at THEN due_at END, new_default_at = NULL, tried_at = NULL
    WHERE payment_id = payment AND tried_at IS NOT NULL
    RETURNING detail IS NOT NULL INTO is_told;
    -- The retry was announced and is not made, so the failure is told again at a higher version. A
    -- payment that is locked is about to change, and is passed over.
    IF is_told AND NOT was_told AND chargeonce.results_are_wanted() THEN
        PERFORM chargeonce.announce_payments(chargeonce.write(ARRAY(
            SELECT (id, version, '{}')::chargeonce.change FROM chargeonce.payments WHERE id = payment)));
    END IF;
END $$;

CREATE FUNCTION chargeonce.awaiting_approval(run text, only_refunds boolean, ids text[]) RETURNS TABLE(id text, customer_id text, amount bigint, currency text, run_id text, is_refund boolean, caps text[], askers text[], split jsonb)
    LANGUAGE sql STABLE
    AS $$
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

CREATE FUNCTION chargeonce.awaits_customer(state chargeonce.state, reason text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((state = 'processing'::chargeonce.state) AND (reason = ANY (ARRAY['requires_action'::text, 'requires_confirmation'::text, 'requires_payment_method'::text])));

CREATE FUNCTION chargeonce.begin_sending(ids text[], versions integer[], endpoints text[], api_versions text[], requests text[], used_methods text[], caps jsonb) RETURNS SETOF text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    sent_at jsonb := to_jsonb(now());
    resend jsonb := jsonb_build_object('last_sent_at', sent_at, 'actor', NULL, 'note', NULL);
    first_send jsonb := resend || jsonb_build_object('state', 'sending', 'key_sent_at', sent_at,
                                                     'reason', NULL, 'detail', NULL);
    batch record;
    held text[];
BEGIN
    -- Caps cannot start to be counted between spend_caps and the write.
    LOCK chargeonce.operations IN ROW EXCLUSIVE MODE;
    -- Before the caps' lock, which nobody may hold while waiting for a row.
    SELECT array_agg(p.id) AS ids, array_agg(p.version) AS versions,
           array_agg(NOT chargeonce.is_charge(p.endpoint)) AS are_refunds,
           array_agg(p.customer_id) AS customers, array_agg(p.run_id) AS runs,
           array_agg(p.currency) AS currencies, array_agg(p.waived::text) AS waived,
           array_agg(CASE p.state WHEN 'queued' THEN p.amount END) AS amounts,
           array_agg((p.id, p.version, jsonb_build_object(
               'worker', p.worker, 'first_sent_at', coalesce(to_jsonb(p.first_sent_at), sent_at),
               'endpoint', b.endpoint, 'api_version', b.api_version, 'request', b.request,
               'used_method', b.used_method)
               || CASE p.state WHEN 'queued' THEN first_send ELSE resend END)::chargeonce.change) AS sends
    INTO batch
    FROM (SELECT unnest(ids), unnest(versions), unnest(endpoints), unnest(api_versions),
                 unnest(requests), unnest(used_methods))
         b (id, version, endpoint, api_version, request, used_method),
         LATERAL (SELECT * FROM chargeonce.operations WHERE id = b.id AND version = b.version
                  FOR NO KEY UPDATE) p;
    IF batch.ids IS NULL THEN
        RETURN;
    END IF;

    held := chargeonce.write(ARRAY(
        SELECT (batch.ids[place], batch.versions[place],
                jsonb_build_object('state', 'held', 'reason', reason, 'detail', detail))::chargeonce.change
        FROM chargeonce.spend_caps(batch.are_refunds, batch.customers, batch.runs, batch.currencies,
                                   batch.amounts, batch.waived, caps)));
    -- Those that were just held are at a later version.
    RETURN QUERY SELECT unnest(chargeonce.write(batch.sends));
END $$;

CREATE FUNCTION chargeonce.book_refunds(moves chargeonce.move[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    answered text[] := ARRAY(SELECT (after).id FROM unnest(moves)
                             WHERE chargeonce.is_refund_answered(before, after));
    booked text[];
BEGIN
    IF cardinality(answered) = 0 THEN
        RETURN;
    END IF;
    WITH made AS MATERIALIZED (
        SELECT DISTINCT ON (stripe_id) * FROM chargeonce.refunds WHERE id = ANY (answered)
    ), mismatches AS (
        -- Giving a second charge back ends its mismatch, and a failure opens that again.
        UPDATE chargeonce.mismatches m SET closed_at = CASE made.state WHEN 'succeeded' THEN now() END
        FROM made
        WHERE made.of_second_charge AND made.state <> 'processing'
          AND (m.payment_id, m.stripe_id) = (made.refund_of, made.paid_id)
    ), written AS (
        INSERT INTO chargeonce.reversals AS r (
            stripe_id, payment_id, paid_id, kind, amount, currency, created_at, read_at,
            needs_response, takes_money, status, reason)
        SELECT stripe_id, refund_of, paid_id, 'refund', amount, currency, last_sent_at, last_sent_at,
               false, state <> 'declined',
               CASE WHEN state = 'succeeded' THEN 'succeeded'
                    WHEN state = 'processing' THEN coalesce(reason, 'pending')
                    WHEN reason = 'canceled' THEN 'canceled' ELSE 'failed' END,
               CASE state WHEN 'declined' THEN reason END
        FROM made
        ON CONFLICT (stripe_id) DO UPDATE
        SET version = r.version + 1, updated_at = now(), read_at = now(), status = excluded.status,
            takes_money = excluded.takes_money, reason = excluded.reason
        WHERE r.takes_money AND r.status <> excluded.status
          AND (excluded.status = 'succeeded' OR NOT excluded.takes_money)
        RETURNING stripe_id
    )
    SELECT array_agg(stripe_id) INTO booked FROM written;
    PERFORM chargeonce.announce_reversals(booked);
END $$;

CREATE FUNCTION chargeonce.cap_totals(is_charge boolean, customer_id text, run_id text, sent_on date, today date) RETURNS TABLE(day date, cap text, subject text)
    LANGUAGE sql IMMUTABLE
    AS $$
    -- VALUES would be prepared afresh for every payment.
    SELECT * FROM (SELECT sent_on, 'cap_customer_day', customer_id WHERE is_charge
                   UNION ALL SELECT 'infinity', 'cap_run', run_id WHERE is_charge
                   UNION ALL SELECT sent_on, 'cap_day', '' WHERE is_charge
                   UNION ALL SELECT sent_on, 'cap_refund_day', '' WHERE NOT is_charge)
                  t (day, cap, subject)
    WHERE subject IS NOT NULL AND day >= today - 1
$$;

CREATE FUNCTION chargeonce.cautions_of_claim(me bigint, claim_number bigint) RETURNS TABLE(customer_id text, method text, ruling text, declines integer, charge_id text, amount bigint, currency text, noted_ms bigint)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_bitmapscan TO 'off'
    AS $$
BEGIN
    IF chargeonce.has_cautions() THEN
        RETURN QUERY
        SELECT c.* FROM chargeonce.cautions c WHERE c.customer_id = ANY (ARRAY(
            SELECT p.customer_id FROM chargeonce.claims k, chargeonce.payments p
            WHERE (k.worker, k.number) = (me, claim_number) AND p.id = ANY (k.ids)))
        ORDER BY c.customer_id, c.charge_id;
    END IF;
END $$;

CREATE FUNCTION chargeonce.changed_row(before chargeonce.operations, columns jsonb) RETURNS chargeonce.operations
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    after chargeonce.operations := jsonb_populate_record(before, columns);
BEGIN
    after.version := before.version + 1;

    -- A person's pause outlasts every other reason to hold the row, until a change clears it.
    IF after.paused_at IS NOT NULL THEN
        IF after.state = 'queued' THEN
            after.state := 'held';
            after.reason := 'paused';
            after.detail := NULL;
        ELSIF after.state <> 'held' AND NOT chargeonce.is_dropped(after.state, after.reason) THEN
            after.paused_at := NULL;
        END IF;
    END IF;

    -- A worker keeps the row only by naming itself. Any other open row that is not held comes due,
    -- and is parked only by the change that says so.
    after.worker := columns ->> 'worker';
    IF after.worker IS NULL AND after.state BETWEEN 'queued' AND 'processing' THEN
        after.due_at := coalesce(after.due_at, now());
        after.need := CASE WHEN columns ->> 'need' = 'parked' THEN 'parked'
                           WHEN after.state = 'queued' THEN 'send'
                           WHEN after.state <> 'processing' AND after.key_sent_at IS NOT NULL
                               THEN 'resend'
                           ELSE 'follow_up' END::chargeonce.need;
    ELSE
        after.due_at := NULL;
        after.need := NULL;
    END IF;

    -- The actor answers for the present state, and for no later one.
    IF after.state <> before.state AND NOT columns ? 'actor' THEN
        after.actor := NULL;
        after.note := NULL;
    END IF;
    IF chargeonce.is_news(before, after) THEN
        after.updated_at := now();
    END IF;

    IF after.state = 'succeeded' THEN
        after.request := NULL;
    END IF;
    -- The request has not run, and the next one may be for another default.
    IF after.reason = 'method_ruled_out' THEN
        after.request := NULL;
        after.used_method := NULL;
    END IF;
    -- A person answers for one try of a method that is ruled out.
    IF after.state IN ('declined', 'rejected') THEN
        after.waived := array_remove(after.waived, 'method_ruled_out');
    END IF;
    -- A release from a daily cap is for one attempt, since the next may fall on any day.
    IF after.attempt > before.attempt THEN
        after.waived := array_remove(array_remove(after.waived, 'cap_day'), 'cap_customer_day');
    END IF;
    -- A refund's key and request belong to one amount.
    IF after.endpoint = 'refunds' AND after.amount IS DISTINCT FROM before.amount THEN
        after.request := NULL;
        after.idempotency_key := chargeonce.refund_key(after.id, columns ->> 'refund_of', after.amount);
    END IF;
    RETURN after;
END $$;

CREATE TABLE chargeonce.unexplained_charges (
    stripe_id text NOT NULL COLLATE pg_catalog."C",
    customer_id text NOT NULL COLLATE pg_catalog."C",
    amount bigint NOT NULL,
    currency text NOT NULL COLLATE pg_catalog."C",
    authorised bigint,
    created_at timestamp with time zone,
    noted_at timestamp with time zone,
    payment_id text COLLATE pg_catalog."C",
    found_for text[] COLLATE pg_catalog."C"
);

CREATE FUNCTION chargeonce.charges_like(payment text, customer text, owed bigint, owed_in text) RETURNS SETOF chargeonce.unexplained_charges
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM chargeonce.unexplained_charges
    WHERE customer_id = customer AND owed IN (amount, authorised) AND currency = owed_in
      AND (noted_at IS NOT NULL OR payment = ANY (found_for))
$$;

CREATE FUNCTION chargeonce.charging_workers() RETURNS SETOF bigint
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN QUERY SELECT id FROM chargeonce.workers
    WHERE trouble IS NULL OR trouble IN ('refunds_down', 'customers_down', 'look_ups_down');
END $$;

CREATE FUNCTION chargeonce.claim(ids text[], states chargeonce.state[], customers text[], amounts bigint[], currencies text[], runs text[], events text[], methods text[], descriptions text[], metadatas text[], options text[], keys text[], used_methods text[], reasons text[], details text[], line_places integer[], me bigint, claim_number bigint, request_endpoint text, request_version text, caps jsonb, expects_known boolean, OUT known_places integer[], OUT addresses tid[], OUT fits_caps boolean) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    known boolean[] := '{}';
    known_before boolean[];
    sent_amounts bigint[] := amounts;
    approved text[];
BEGIN
    fits_caps := true;
    LOOP
        IF expects_known THEN
            known_before := known;
            known := ARRAY(SELECT EXISTS (SELECT FROM chargeonce.payments WHERE id = given.id OFFSET 0)
                           FROM unnest(ids) given (id));
        END IF;
        BEGIN
            WITH added AS (
                INSERT INTO chargeonce.payments (
                    id, customer_id, amount, currency, run_id, event_id, payment_method, description,
                    metadata, stripe_options, idempotency_key, reason, detail, state, request, used_method,
                    endpoint, api_version, first_sent_at, last_sent_at, key_sent_at, need, due_at, worker)
                SELECT id, customer_id, amount, currency, run_id, event_id, method, description,
                       metadata, stripe_options, key, reason, detail,
                       CASE WHEN is_sent THEN 'sending' ELSE coalesce(state, 'queued') END,
                       CASE WHEN is_sent THEN '' END, CASE WHEN is_sent THEN used_method END,
                       CASE WHEN is_sent THEN request_endpoint END,
                       CASE WHEN is_sent THEN request_version END,
                       sent_at, sent_at, sent_at,
                       CASE WHEN line_place > 0 THEN 'parked'::chargeonce.need END,
                       now() + line_place * interval '1 microsecond',
                       CASE WHEN (state IS NULL OR state = 'queued') AND line_place IS NULL THEN me END
                FROM (SELECT unnest(known), unnest(ids), unnest(states), unnest(customers),
                             unnest(amounts), unnest(currencies), unnest(runs), unnest(events),
                             unnest(methods), unnest(descriptions), unnest(metadatas), unnest(options),
                             unnest(keys), unnest(used_methods), unnest(reasons), unnest(details),
                             unnest(line_places))
                     c (is_known, id, state, customer_id, amount, currency, run_id, event_id, method,
                        description, metadata, stripe_options, key, used_method, reason, detail,
                        line_place),
                     LATERAL (SELECT state IS NULL AND fits_caps) leave (is_sent),
                     LATERAL (SELECT CASE WHEN is_sent THEN now() END) stamp (sent_at)
                WHERE is_known IS NOT TRUE
                RETURNING ctid
            )
            SELECT array_agg(ctid) INTO addresses FROM added;

            -- Only now, as the insert may wait for a row, and all workers wait for the caps' lock.
            IF fits_caps AND request_endpoint IS NOT NULL THEN
                IF cardinality(states) > 0 OR true = ANY (known) THEN
                    sent_amounts := ARRAY(SELECT CASE WHEN state IS NULL AND is_known IS NOT TRUE
                                                      THEN amount END
                                          FROM unnest(amounts, states, known) c (amount, state, is_known));
                END IF;
                IF EXISTS (SELECT FROM chargeonce.spend_caps('{}', customers, runs, currencies,
                                                             sent_amounts, '{}', caps)) THEN
                    RAISE SQLSTATE 'CAPS0';
                END IF;
            END IF;
            EXIT;
        EXCEPTION WHEN SQLSTATE 'CAPS0' THEN
            fits_caps := false;
            known := '{}';
        WHEN unique_violation THEN
            IF known = known_before THEN
                RAISE;
            END IF;
            expects_known := true;
        END;
    END LOOP;

    known_places := array_positions(known, true);
    IF cardinality(states) > 0 AND chargeonce.results_are_wanted() THEN
        PERFORM chargeonce.announce_payments(ARRAY(
            SELECT id FROM unnest(ids, states, known) c (id, state, is_known)
            WHERE state IN ('held', 'canceled') AND is_known IS NOT TRUE));
    END IF;
    IF 'method_ruled_out' = ANY (reasons) THEN
        PERFORM chargeonce.list_method_holds(ARRAY(
            SELECT id FROM unnest(ids, reasons, known) c (id, reason, is_known)
            WHERE reason = 'method_ruled_out' AND is_known IS NOT TRUE));
    END IF;
    -- An approval may have come while this waited, and has found no hold to end.
    IF 'unapproved' = ANY (reasons) THEN
        approved := ARRAY(
            SELECT id FROM unnest(ids, reasons, customers, amounts, currencies, options)
                           c (id, reason, customer_id, amount, currency, stripe_options)
            WHERE reason = 'unapproved'
              AND EXISTS (SELECT FROM chargeonce.approval_of(id, customer_id, amount, currency,
                                                             chargeonce.split_of(stripe_options))));
        PERFORM chargeonce.queue_approved(approved, NULL, NULL) WHERE approved <> '{}';
    END IF;
    IF cardinality(known_places) > 0 THEN
        ids := ARRAY(SELECT id FROM unnest(ids, known) given (id, is_known) WHERE NOT is_known);
    END IF;
    INSERT INTO chargeonce.claims SELECT me, claim_number, ids WHERE ids <> '{}';
END $$;

CREATE FUNCTION chargeonce.claim_refunds(ids text[], payment_ids text[], amounts bigint[], currencies text[], holds text[]) RETURNS SETOF text
    LANGUAGE sql
    AS $$
    WITH given AS (
        SELECT * FROM unnest(ids, payment_ids, amounts, currencies, holds) r (id, payment, asked, currency, hold)
    ), canceled AS (
        UPDATE chargeonce.refunds r SET refund_of = payment, asked = given.asked FROM given
        WHERE r.id = ANY (ids) AND r.id = given.id AND r.refund_of || '' = '' RETURNING r.id
    )
    SELECT id FROM canceled
    UNION ALL
    SELECT unnest(chargeonce.write(ARRAY(
        SELECT (id, 0, chargeonce.new_refund(payment, asked, 'held', 'awaits_payment')
                       || jsonb_build_object('currency', currency, 'then_hold', hold))::chargeonce.change
        FROM given)))
$$;

CREATE FUNCTION chargeonce.closes_failed_refund(before chargeonce.operations, after chargeonce.operations) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (((after).endpoint = 'refunds'::text) AND ((before).state = ANY (ARRAY['declined'::chargeonce.state, 'rejected'::chargeonce.state])) AND ((after).state = 'canceled'::chargeonce.state));

CREATE FUNCTION chargeonce.is_closed(state chargeonce.state, reason text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT coalesce(state = 'canceled' AND reason IN ('paid_elsewhere', 'written_off', 'withdrawn'), false)
$$;

CREATE TABLE chargeonce.refunds (
    asked bigint,
    paid_amount bigint,
    wake_at timestamp with time zone,
    of_second_charge boolean DEFAULT false NOT NULL,
    has_failed boolean GENERATED ALWAYS AS ((state = ANY (ARRAY['declined'::chargeonce.state, 'rejected'::chargeonce.state]))) STORED,
    refund_id text GENERATED ALWAYS AS (substr(id, 9)) STORED COLLATE pg_catalog."C",
    refund_of text NOT NULL COLLATE pg_catalog."C",
    paid_id text COLLATE pg_catalog."C",
    then_hold text,
    asked_by text,
    batch text COLLATE pg_catalog."C",
    had_failed_at timestamp with time zone,
    made_good bigint,
    CONSTRAINT has_key CHECK (((amount IS NULL) OR (idempotency_key IS NOT NULL))),
    CONSTRAINT refunds_check CHECK (((state = ANY (ARRAY['held'::chargeonce.state, 'rejected'::chargeonce.state, 'canceled'::chargeonce.state])) OR (((amount > 0) AND (paid_id <> ''::text)) IS TRUE))),
    CONSTRAINT refunds_endpoint_check CHECK (((endpoint IS NOT NULL) AND (endpoint = 'refunds'::text))),
    CONSTRAINT refunds_id_check CHECK (starts_with(id, 'refund:'::text))
)
INHERITS (chargeonce.operations)
WITH (fillfactor='30');

CREATE FUNCTION chargeonce.closes_payment(r chargeonce.refunds, paid bigint) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (chargeonce.is_closed((r).state, (r).reason) AND (((r).asked = 0) OR (COALESCE((r).amount, (r).asked) = paid)));

CREATE FUNCTION chargeonce.count_cap_usage() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('chargeonce.count_cap_usage'));
    IF NOT (SELECT counts_caps FROM chargeonce.ledger) THEN
        PERFORM chargeonce.lock_operations(changes_rows => false);
        UPDATE chargeonce.ledger SET counts_caps = true;
        DELETE FROM chargeonce.cap_changes;
        DELETE FROM chargeonce.cap_usage;
        INSERT INTO chargeonce.cap_usage SELECT * FROM chargeonce.cap_usage_scanned;
    END IF;
END $$;

CREATE FUNCTION chargeonce.count_recent(declines timestamp with time zone[]) RETURNS integer
    LANGUAGE sql STABLE
    AS $$
    SELECT count(*)::integer FROM unnest(declines) at WHERE at > now() - interval '24 hours'
$$;

CREATE FUNCTION chargeonce.counts_toward_caps(state chargeonce.state) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT state IN ('sending', 'unknown', 'processing', 'succeeded')
$$;

CREATE FUNCTION chargeonce.debits_are_followed() RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN EXISTS (SELECT FROM chargeonce.follower
                   WHERE booked_until > now() - interval '2 days' AND gap_from IS NULL
                     AND NOT key_is_refused);
END $$;

CREATE FUNCTION chargeonce.refund_row_id(refund_id text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN ('refund:'::text || refund_id);

CREATE FUNCTION chargeonce.default_refund_id(payment text, part text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN chargeonce.refund_row_id(((CASE WHEN (octet_length(payment) > 480) THEN md5(payment) ELSE payment END || ':'::text) || part));

CREATE FUNCTION chargeonce.disable_results() RETURNS void
    LANGUAGE sql
    AS $$
    SELECT chargeonce.lock_operations(changes_rows => false);
    UPDATE chargeonce.ledger SET writes_results = false;
    DELETE FROM chargeonce.results;
$$;

CREATE FUNCTION chargeonce.due_sends(kind regclass, me bigint, most bigint, unparks bigint, full_lines text[], overflow bigint, key_window_ms bigint, reads_customers boolean) RETURNS TABLE(id text, version integer, need chargeonce.need, due_at timestamp with time zone, line text)
    LANGUAGE plpgsql
    AS $_$
BEGIN
    IF most = 0 THEN
        RETURN;
    END IF;
    RETURN QUERY EXECUTE format($take$
        WITH resends AS (
            SELECT id, version, need, due_at FROM %1$s
            WHERE need = 'resend' AND due_at <= now() AND key_sent_at > now() - $6 * interval '1 millisecond'
            ORDER BY due_at LIMIT $2 FOR UPDATE SKIP LOCKED
        ), lines AS (
            -- A line with nothing parked is served with the payments, for op_close_lines.
            SELECT customer_id FROM chargeonce.lines l
            WHERE customer_id <> ALL ($4) AND (worker = $1 OR worker NOT IN (SELECT chargeonce.charging_workers()))
              AND (EXISTS (SELECT FROM %1$s WHERE need = 'parked' AND customer_id = l.customer_id AND %2$s OFFSET 0)
                   OR ($7 AND NOT EXISTS (SELECT FROM chargeonce.operations
                                          WHERE need = 'parked' AND customer_id = l.customer_id OFFSET 0)))
            ORDER BY served_at LIMIT ($2 - (SELECT count(*) FROM resends) + 1) / 2 FOR UPDATE SKIP LOCKED
        ), unparked AS (
            SELECT p.* FROM lines, LATERAL (
                SELECT id, version, need, due_at FROM %1$s
                WHERE need = 'parked' AND customer_id = lines.customer_id AND %2$s
                ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED) p
        ), sends AS (
            SELECT id, version, need, due_at FROM %1$s
            WHERE need = 'send' AND due_at <= now() AND customer_id <> ALL ($4) AND %2$s
            ORDER BY due_at LIMIT $2 - (SELECT count(*) FROM resends) - (SELECT count(*) FROM lines)
            FOR UPDATE SKIP LOCKED
        ), overflow AS (
            SELECT id, version, need, due_at FROM %1$s
            WHERE need = 'send' AND customer_id = ANY ($4) AND id = ANY (ARRAY(
                SELECT id FROM %1$s WHERE need = 'send' AND due_at <= now() ORDER BY due_at LIMIT $5))
            FOR UPDATE SKIP LOCKED
        )
        SELECT *, NULL FROM (TABLE resends UNION ALL TABLE unparked UNION ALL TABLE sends UNION ALL TABLE overflow) due
        UNION ALL SELECT NULL, NULL, NULL, NULL, customer_id FROM lines $take$,
        kind, CASE WHEN reads_customers THEN 'true' ELSE '(payment_method IS NOT NULL OR request IS NOT NULL)' END)
    USING me, most, unparks, full_lines, overflow, key_window_ms, kind = 'chargeonce.payments'::regclass;
END $_$;

CREATE FUNCTION chargeonce.enable_results() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF NOT chargeonce.results_are_wanted() THEN
        PERFORM chargeonce.lock_operations(changes_rows => false);
        UPDATE chargeonce.ledger SET writes_results = true;
    END IF;
END $$;

CREATE FUNCTION chargeonce.end_retries(run text) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT pg_advisory_xact_lock(hashtext('chargeonce.retries'));
    DELETE FROM chargeonce.retries r USING chargeonce.payments p
    WHERE p.id = r.payment_id AND p.run_id = run;
$$;

CREATE FUNCTION chargeonce.end_stalled_ops(silent bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF cardinality(silent) > 0 THEN
        PERFORM pg_terminate_backend(pid) FROM pg_locks
        WHERE locktype = 'advisory' AND objsubid = 1
          AND (classid::bigint << 32 | objid::bigint) = ANY (silent)
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
    END IF;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE WARNING 'a silent worker of another role keeps a transaction open';
END $$;

CREATE FUNCTION chargeonce.ends_consent(code text) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (SELECT FROM chargeonce.decline_subjects WHERE reason = code AND subject = 'consent')
$$;

CREATE FUNCTION chargeonce.erase_decisions(ids bigint[]) RETURNS void
    LANGUAGE sql
    AS $$
    UPDATE chargeonce.decisions
    SET note = NULL, subject = CASE action WHEN 'redrive' THEN split_part(subject, ' as ', 1) ELSE subject END
    WHERE id = ANY (ids) AND (note IS NOT NULL OR (action = 'redrive' AND strpos(subject, ' as ') > 0))
$$;

CREATE FUNCTION chargeonce.erase_letters(ids bigint[]) RETURNS void
    LANGUAGE sql
    AS $$
    UPDATE chargeonce.dead_letters d
    SET (value, headers, reason, is_erased)
        = (SELECT value, headers, reason, is_erased FROM chargeonce.erased_letter(d))
    WHERE id = ANY (ids);
    SELECT chargeonce.erase_decisions(ARRAY(
        SELECT id FROM chargeonce.decisions
        WHERE chargeonce.is_about_letters(action)
          AND string_to_array(split_part(subject, ' as ', 1), ' ') && ids::text[]));
$$;

CREATE FUNCTION chargeonce.erase_rows(ids text[]) RETURNS text[]
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $_$
DECLARE
    ended text[] := ARRAY(SELECT id FROM chargeonce.operations WHERE id = ANY (ids) AND state > 'processing'
                          ORDER BY id FOR NO KEY UPDATE);
BEGIN
    UPDATE chargeonce.operations p
    SET version = version + 1, description = NULL, metadata = NULL, request = NULL, detail = NULL,
        note = NULL, stripe_options = chargeonce.impersonal_options(stripe_options)
    WHERE id = ANY (ended) AND chargeonce.has_texts(p);
    UPDATE chargeonce.history SET detail = NULL, note = NULL
    WHERE payment_id = ANY (ended) AND num_nonnulls(detail, note) > 0;
    UPDATE chargeonce.results SET event = (event::jsonb || '{"detail": null}')::json
    WHERE key IN (SELECT unnest(ended)) AND event ->> 'detail' IS NOT NULL;
    -- The reason for a whole run, or for all, is not about one customer.
    PERFORM chargeonce.erase_decisions(ARRAY(
        WITH names AS MATERIALIZED (
            SELECT name FROM unnest(ended) id, LATERAL (VALUES (id), (substr(id, 2)), (substr(id, 9))) n (name)
            WHERE name = id OR starts_with(id, chargeonce.refund_row_id(''))
        )
        SELECT d.id FROM chargeonce.decisions d,
             LATERAL (SELECT unnest(subject || string_to_array(subject, ' '))
                      UNION ALL SELECT unnest(part.ids) FROM chargeonce.decided part WHERE decision = d.id) w (word)
        WHERE note IS NOT NULL AND subject !~ '^(run |all(,|$))' AND NOT chargeonce.is_about_letters(action)
          AND word IN (TABLE names)));
    RETURN ARRAY(SELECT unnest(ids) EXCEPT SELECT unnest(ended));
END $_$;

CREATE TABLE chargeonce.dead_letters (
    id bigint NOT NULL,
    topic text NOT NULL,
    partition integer NOT NULL,
    "offset" bigint NOT NULL,
    digest bytea NOT NULL,
    value bytea NOT NULL,
    code text NOT NULL,
    reason text NOT NULL,
    payment_id text COLLATE pg_catalog."C",
    run_id text COLLATE pg_catalog."C",
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    closed_as text,
    closed_at timestamp with time zone,
    headers bytea,
    is_erased boolean DEFAULT false NOT NULL,
    CONSTRAINT dead_letters_closed_as_check CHECK ((closed_as = ANY (ARRAY['redriven'::text, 'dismissed'::text])))
);

CREATE FUNCTION chargeonce.erased_letter(letter chargeonce.dead_letters) RETURNS chargeonce.dead_letters
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
    letter.value := '';
    letter.headers := NULL;
    letter.reason := 'its record is erased, as personal data';
    letter.is_erased := true;
    RETURN letter;
END $$;

CREATE TABLE chargeonce.payments (
    amount bigint,
    worker bigint,
    created_at timestamp with time zone DEFAULT now(),
    updated_at timestamp with time zone DEFAULT now(),
    first_sent_at timestamp with time zone,
    last_sent_at timestamp with time zone,
    key_sent_at timestamp with time zone,
    due_at timestamp with time zone,
    released_at timestamp with time zone,
    state chargeonce.state,
    version integer DEFAULT 1,
    attempt integer DEFAULT 1,
    checks integer DEFAULT 0,
    id text COLLATE pg_catalog."C",
    customer_id text COLLATE pg_catalog."C",
    currency text COLLATE pg_catalog."C",
    run_id text COLLATE pg_catalog."C",
    event_id text COLLATE pg_catalog."C",
    payment_method text,
    description text,
    metadata text,
    idempotency_key text,
    endpoint text,
    api_version text,
    request text,
    stripe_id text COLLATE pg_catalog."C",
    request_id text,
    reason text,
    detail text,
    waived text[],
    actor text,
    note text,
    used_method text,
    advice text,
    need chargeonce.need
)
INHERITS (chargeonce.operations)
WITH (fillfactor='45');
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN amount SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN worker SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN created_at SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN updated_at SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN first_sent_at SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN last_sent_at SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN key_sent_at SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN due_at SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN released_at SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN state SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN version SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN attempt SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN checks SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN id SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN customer_id SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN currency SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN run_id SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN event_id SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN payment_method SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN description SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN metadata SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN idempotency_key SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN endpoint SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN api_version SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN request SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN stripe_id SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN request_id SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN reason SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN detail SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN waived SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN actor SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN note SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN used_method SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN advice SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN need SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN stripe_options SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN paused_at SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN method_type SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.payments ALTER COLUMN account_refusals SET STATISTICS 10;

CREATE FUNCTION chargeonce.event_of(p chargeonce.payments, subject text) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT to_json(event)
    FROM (SELECT concat_ws(':', p.id, p.version, subject) AS "resultId", p.id AS "paymentId",
                 p.version, p.state, p.attempt, p.customer_id AS "customerId",
                 p.amount AS "amountCents", p.currency, p.event_id AS "eventId", p.run_id AS "runId",
                 p.stripe_id AS "stripeId", p.reason, p.actor, chargeonce.utc_text(now()) AS at) event
$$;

CREATE FUNCTION chargeonce.exported_payments(of_run text, of_customer text, for_reason text, in_states chargeonce.state[], changed_since timestamp with time zone, changed_before timestamp with time zone, with_net boolean, with_fees boolean, with_metadata boolean) RETURNS TABLE(id text, state chargeonce.state, amount_cents bigint, currency text, customer_id text, run_id text, stripe_id text, reason text, detail text, attempt integer, event_id text, description text, created_at text, last_sent_at text, updated_at text, refunded_cents bigint, disputed_cents bigint, net_cents bigint, payment_method text, paid_at text, fee_status text, settlement_currency text, fee_cents bigint, settled_net_cents bigint, payout_id text, payout_status text, payout_date text, metadata text, settled_cents bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT p.id, state, p.amount, p.currency, customer_id, run_id, stripe_id, reason, detail, attempt,
           event_id, description, chargeonce.utc_text(p.created_at), chargeonce.utc_text(last_sent_at),
           chargeonce.utc_text(changed_at),
           CASE WHEN with_net THEN coalesce(refunded, 0) END,
           CASE WHEN with_net THEN coalesce(disputed, 0) END,
           CASE WHEN with_net THEN chargeonce.net_of(state, p.amount, refunded, disputed) END,
           coalesce(used_method, payment_method),
           CASE WHEN is_paid THEN chargeonce.utc_text(coalesce(charged_at, p.updated_at)) END,
           CASE WHEN fee IS NOT NULL THEN 'known' WHEN gross IS NOT NULL THEN 'billed_apart'
                WHEN with_fees AND is_paid THEN 'not_known_yet' END,
           settlement_currency, fee, gross - fee, payout.id,
           CASE WHEN is_split THEN 'several' ELSE payout.status END,
           left(chargeonce.utc_text(payout.arrives_at), 10),
           CASE WHEN with_metadata THEN metadata END, gross
    FROM chargeonce.payments p
    LEFT JOIN (SELECT * FROM chargeonce.reversed WHERE with_net) r
           ON (r.payment_id, r.paid_id) = (p.id, p.stripe_id) AND p.state = 'succeeded'
    LEFT JOIN (SELECT payment_id, max(updated_at) AS reversed_at FROM chargeonce.reversals
               WHERE with_net GROUP BY 1) latest ON latest.payment_id = p.id
    CROSS JOIN LATERAL (SELECT greatest(p.updated_at, reversed_at), state = 'succeeded')
                       c (changed_at, is_paid)
    LEFT JOIN LATERAL (SELECT * FROM chargeonce.settlement_of(p.id, stripe_id, p.amount, p.currency)
                       WHERE with_fees) s ON is_paid
    LEFT JOIN chargeonce.payouts payout ON with_fees AND payout.id = payout_id AND NOT is_split
    WHERE (of_run IS NULL OR run_id = of_run)
      AND (of_customer IS NULL OR p.id = ANY (ARRAY(SELECT own.id FROM chargeonce.payments_of(of_customer) own)))
      AND (for_reason IS NULL OR reason = for_reason)
      AND (cardinality(in_states) = 0 OR state = ANY (in_states))
      AND (changed_since IS NULL OR changed_at >= changed_since)
      AND (changed_before IS NULL OR changed_at < changed_before)
$$;

CREATE FUNCTION chargeonce.find_payment(wanted text) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    hash integer := hashtext(wanted);
    likely text[] := ARRAY(
        SELECT payment_ids[place]
        FROM chargeonce.stripe_ids, unnest(array_positions(hashes, hash)) place
        WHERE bucket IN (-1, chargeonce.stripe_id_bucket(hash)) AND hash = ANY (hashes));
BEGIN
    RETURN coalesce(
        (SELECT id FROM chargeonce.payments WHERE id = ANY (likely) AND stripe_id = wanted LIMIT 1),
        (SELECT payment_id FROM chargeonce.history
         WHERE payment_id = ANY (likely) AND stripe_id = wanted LIMIT 1),
        (SELECT payment_id FROM chargeonce.reversals WHERE stripe_id = wanted),
        (SELECT payment_id FROM chargeonce.reversals WHERE charge_id = wanted LIMIT 1),
        (SELECT payment_id FROM chargeonce.mismatches WHERE stripe_id = wanted LIMIT 1));
END $$;

CREATE FUNCTION chargeonce.follow_books(stripe_ids text[]) RETURNS chargeonce.change[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT (r.id, r.version, jsonb_build_object(
                   'state', outcome, 'detail', NULL, 'checks', 0,
                   'reason', CASE outcome WHEN 'declined' THEN coalesce(b.reason, b.status) END)
               )::chargeonce.change
        FROM chargeonce.reversals b,
             LATERAL (SELECT CASE WHEN NOT takes_money THEN 'declined'
                                  WHEN status = 'succeeded' THEN 'succeeded' END::chargeonce.state)
                 books (outcome),
             LATERAL (SELECT id, version FROM chargeonce.refunds
                      WHERE refund_of = b.payment_id AND stripe_id = b.stripe_id
                        AND state IN ('processing', 'succeeded') AND state <> outcome
                      FOR NO KEY UPDATE) r
        WHERE b.stripe_id = ANY (stripe_ids) AND b.kind = 'refund');
END $$;

CREATE FUNCTION chargeonce.forget_before() RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
    SELECT now() - value::interval FROM chargeonce.policy WHERE key = 'forget-after'
$$;

CREATE FUNCTION chargeonce.forget_customer(customer text, OUT erased bigint, OUT letters bigint, OUT waiting text[]) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    ids text[] := ARRAY(SELECT id FROM chargeonce.operations WHERE customer_id = customer);
    letter_ids bigint[] := chargeonce.letters_of(customer);
BEGIN
    waiting := chargeonce.erase_rows(ids);
    erased := cardinality(ids) - cardinality(waiting);
    letters := cardinality(letter_ids);
    PERFORM chargeonce.erase_letters(letter_ids);
    PERFORM chargeonce.erase_decisions(ARRAY(
        SELECT id FROM chargeonce.decisions
        WHERE action = 'redrive' AND chargeonce.names_customer(convert_to(subject, 'UTF8'), customer)));
    INSERT INTO chargeonce.forgotten VALUES (customer, waiting)
    ON CONFLICT (customer_id) DO UPDATE SET waiting = excluded.waiting;
END $$;

CREATE FUNCTION chargeonce.forget_old(most integer) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $_$
DECLARE
    before timestamptz := chargeonce.forget_before();
    place text := (SELECT coalesce(after_id, '') FROM chargeonce.forgetter FOR UPDATE);
    page text[] := ARRAY(SELECT id FROM chargeonce.operations WHERE id > place ORDER BY id LIMIT most);
    letters bigint[] := ARRAY(SELECT id FROM chargeonce.dead_letters
                              WHERE NOT is_erased AND closed_at IS NOT NULL AND created_at < before LIMIT most);
    goes_on boolean := most IN (cardinality(page), cardinality(letters));
BEGIN
    PERFORM chargeonce.erase_letters(letters);
    PERFORM chargeonce.erase_rows(ARRAY(
        SELECT id FROM chargeonce.operations p
        WHERE id = ANY (page) AND updated_at < before AND state > 'processing'
          AND (chargeonce.has_texts(p) OR (version > 2 AND EXISTS (
                   SELECT FROM chargeonce.history
                   WHERE payment_id = p.id AND num_nonnulls(detail, note) > 0 OFFSET 0)))
          AND (state NOT IN ('declined', 'rejected') OR NOT EXISTS (
                   SELECT FROM chargeonce.collection c WHERE c.id = p.id AND next_retry_at IS NOT NULL OFFSET 0))));
    PERFORM chargeonce.erase_decisions(ARRAY(
        SELECT id FROM chargeonce.decisions
        WHERE NOT goes_on AND at < before AND subject !~ '^(run |all(,|$))' AND NOT starts_with(action, 'policy')));
    UPDATE chargeonce.forgetter
    SET after_id = CASE WHEN goes_on THEN coalesce(page[cardinality(page)], place) END,
        ended_at = CASE WHEN goes_on THEN ended_at ELSE now() END;
    RETURN goes_on;
END $_$;

CREATE FUNCTION chargeonce.forget_waiting() RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    UPDATE chargeonce.forgotten SET waiting = chargeonce.erase_rows(waiting)
    WHERE waiting <> '{}'
      AND EXISTS (SELECT FROM chargeonce.operations WHERE id = ANY (waiting) AND state > 'processing')
$$;

CREATE FUNCTION chargeonce.given_back(payment text, paid text, paid_amount bigint, is_second boolean) RETURNS TABLE(refunded bigint, disputed bigint, elsewhere bigint, reserved bigint, are_in_doubt boolean, remains bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT refunded, disputed, elsewhere, reserved, are_in_doubt,
           given_back.paid_amount - refunded - elsewhere - reserved
    FROM (SELECT coalesce(sum(r.amount) FILTER (WHERE r.kind = 'refund'), 0)::bigint,
                 coalesce(sum(r.amount) FILTER (WHERE r.kind <> 'refund'), 0)::bigint
          FROM chargeonce.reversals r WHERE r.payment_id = payment AND r.paid_id = paid AND r.takes_money)
             booked (refunded, disputed),
         (SELECT coalesce(sum(coalesce(o.amount, nullif(o.asked, 0), given_back.paid_amount)
                              - coalesce(o.made_good, 0))
                              FILTER (WHERE o.state = 'canceled' AND o.reason = 'paid_elsewhere'),
                          0)::bigint,
                 coalesce(sum(o.amount) FILTER (WHERE o.state <= 'unknown'), 0)::bigint,
                 bool_or(o.state IN ('sending', 'unknown'))
          FROM chargeonce.refunds o
          WHERE o.refund_of = payment AND (o.paid_id = paid OR (o.paid_id IS NULL AND NOT is_second)))
             ours (elsewhere, reserved, are_in_doubt)
$$;

CREATE FUNCTION chargeonce.guard_approval() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION chargeonce.guard_move() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF new.version <> old.version + 1 THEN
        RAISE 'a change of payment % must raise its version by one', old.id;
    END IF;
    IF current_setting('chargeonce.repair', true) IS DISTINCT FROM 'true' AND NOT (
        EXISTS (SELECT FROM chargeonce.moves
                WHERE (of_refund, from_state, to_state)
                    = (tg_table_name = 'refunds', old.state, new.state))
        AND (old.state <> 'canceled' OR chargeonce.is_dropped(old.state, old.reason))) THEN
        RAISE 'payment % cannot go from % to %', old.id, old.state, new.state;
    END IF;
    IF new.state BETWEEN 'queued' AND 'processing' AND new.worker IS NULL
        AND (new.due_at IS NULL OR new.need IS NULL) THEN
        RAISE 'no worker would ever take %; change it with chargeonce.write', new.id;
    END IF;
    IF new.state IN ('queued', 'sending') AND new.paused_at IS NOT NULL THEN
        RAISE '% is paused', new.id;
    END IF;
    IF new.state = 'sending' AND chargeonce.approval_is_on()
        AND chargeonce.lacks_approval(new.id, new.run_id, new.customer_id, new.amount, new.currency,
                                      new.waived, new.stripe_options) THEN
        RAISE '% cannot be sent without approval', new.id;
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION chargeonce.guard_policy() RETURNS trigger
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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

CREATE FUNCTION chargeonce.has_cautions() RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN EXISTS (SELECT FROM chargeonce.declined_methods)
        OR EXISTS (SELECT FROM chargeonce.unexplained_charges);
END $$;

CREATE FUNCTION chargeonce.impersonal_options(options text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN ((options)::jsonb ?| '{receipt_email,statement_descriptor,statement_descriptor_suffix,payment_details}'::text[]) THEN (NULLIF(((options)::jsonb - '{receipt_email,statement_descriptor,statement_descriptor_suffix,payment_details}'::text[]), '{}'::jsonb))::text ELSE options END;

CREATE FUNCTION chargeonce.has_texts(p chargeonce.operations) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((num_nonnulls((p).description, (p).metadata, (p).request, (p).detail, (p).note) > 0) OR ((p).stripe_options IS DISTINCT FROM chargeonce.impersonal_options((p).stripe_options)));

CREATE FUNCTION chargeonce.hurry_refunds() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE chargeonce.refunds SET wake_at = '-infinity'
    WHERE id = ANY (ARRAY(
        SELECT id FROM chargeonce.refunds r
        WHERE wake_at IS NOT NULL
          AND CASE WHEN (SELECT p.state NOT BETWEEN 'held' AND 'processing' OR r.of_second_charge
                         FROM chargeonce.payments p WHERE p.id = r.refund_of)
                   THEN (SELECT j.state <> 'held' FROM chargeonce.judge_refund(
                             r.refund_of, r.asked, 0, r.paid_id, r.paid_amount) j) END
        LIMIT 500 FOR NO KEY UPDATE SKIP LOCKED));
    RETURN found;
END $$;

CREATE FUNCTION chargeonce.id_named(name text) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN coalesce((SELECT id FROM chargeonce.operations
                     WHERE id = name AND (amount IS NOT NULL OR state <> 'canceled')),
                    (SELECT id FROM chargeonce.refunds WHERE id = E'\001' || name),
                    (SELECT id FROM chargeonce.refunds
                     WHERE id = chargeonce.refund_row_id(name) AND refund_of NOT IN (name, '')),
                    (SELECT id FROM chargeonce.operations WHERE id = name),
                    CASE WHEN starts_with(name, 'refund:') THEN E'\001' || name ELSE name END);
END $$;

CREATE FUNCTION chargeonce.index_customers() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    LOCK ONLY chargeonce.payments IN SHARE UPDATE EXCLUSIVE MODE NOWAIT;
    PERFORM brin_summarize_new_values('chargeonce.payments_customer');
EXCEPTION WHEN lock_not_available THEN
END $$;

CREATE FUNCTION chargeonce.index_stripe_ids(moves chargeonce.move[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO chargeonce.stripe_ids (bucket, hashes, payment_ids)
    SELECT -1, array_agg(hashtext((after).stripe_id)), array_agg((after).id) FROM unnest(moves)
    WHERE (after).stripe_id <> coalesce((before).stripe_id, '')
      AND chargeonce.is_charge((after).endpoint)
    HAVING count(*) > 0;
END $$;

CREATE FUNCTION chargeonce.insert_rows(changes chargeonce.change[]) RETURNS chargeonce.move[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    blank chargeonce.operations;
    moves chargeonce.move[];
BEGIN
    IF NOT EXISTS (SELECT FROM unnest(changes) WHERE version = 0) THEN
        RETURN '{}';
    END IF;
    blank := jsonb_populate_record(blank, jsonb_build_object(
        'version', 0, 'attempt', 1, 'checks', 0, 'created_at', now()));
    WITH wanted AS MATERIALIZED (
        SELECT id, columns, starts_with(id, chargeonce.refund_row_id('')) AS is_refund,
               chargeonce.changed_row(blank, columns || jsonb_build_object('id', id)) AS after
        FROM unnest(changes) WHERE version = 0 ORDER BY id
    ), payments AS (
        INSERT INTO chargeonce.payments SELECT (after).* FROM wanted WHERE NOT is_refund
        ON CONFLICT DO NOTHING RETURNING payments::chargeonce.operations AS after
    ), refunds AS (
        INSERT INTO chargeonce.refunds (
            id, state, reason, detail, actor, note, customer_id, amount, currency, run_id,
            idempotency_key, api_version, stripe_id, created_at, first_sent_at, last_sent_at, due_at,
            need, refund_of, asked, paid_id, paid_amount, of_second_charge, wake_at, then_hold, asked_by)
        SELECT n.id, state, reason, detail, actor, note, customer_id, amount, currency, run_id,
               idempotency_key, api_version, stripe_id, created_at, first_sent_at, last_sent_at, due_at,
               need, refund_of, asked, paid_id, paid_amount, coalesce(of_second_charge, false), wake_at,
               then_hold, asked_by
        FROM (SELECT (after).*, columns FROM wanted WHERE is_refund) n,
             jsonb_to_record(columns) own (
                 refund_of text, asked bigint, paid_id text, paid_amount bigint,
                 of_second_charge boolean, wake_at timestamptz, then_hold text, asked_by text)
        ON CONFLICT DO NOTHING RETURNING refunds::chargeonce.operations AS after
    )
    SELECT array_agg((blank, after)::chargeonce.move) INTO moves
    FROM (TABLE payments UNION ALL TABLE refunds) added;
    RETURN coalesce(moves, '{}');
END $$;

CREATE FUNCTION chargeonce.is_about_letters(action text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (action = ANY (ARRAY['redrive'::text, 'dismiss'::text]));

CREATE FUNCTION chargeonce.is_charge(endpoint text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((endpoint IS NULL) OR (endpoint <> 'refunds'::text));

CREATE FUNCTION chargeonce.is_collectable(state chargeonce.state, reason text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT state = 'declined' OR (state = 'rejected' AND reason = 'no_payment_method')
$$;

CREATE FUNCTION chargeonce.is_current() RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT current_setting('chargeonce.is_current')::boolean
$$;

CREATE FUNCTION chargeonce.is_dropped(state chargeonce.state, reason text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((state = 'canceled'::chargeonce.state) AND (NOT (reason IS DISTINCT FROM 'payment_not_paid'::text)));

CREATE FUNCTION chargeonce.is_forgotten(customer text, ended_at timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (SELECT FROM chargeonce.forgotten WHERE customer_id = customer)
           OR (ended_at < chargeonce.forget_before()) IS TRUE
$$;

CREATE FUNCTION chargeonce.is_news(before chargeonce.operations, after chargeonce.operations) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (((((((before).state IS DISTINCT FROM (after).state) OR ((before).attempt IS DISTINCT FROM (after).attempt)) OR ((before).reason IS DISTINCT FROM (after).reason)) OR ((before).actor IS DISTINCT FROM (after).actor)) OR ((before).note IS DISTINCT FROM (after).note)) OR ((before).paused_at IS DISTINCT FROM (after).paused_at));

CREATE FUNCTION chargeonce.is_orphan(state chargeonce.state, worker bigint) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT worker IS NOT NULL AND state IN ('queued', 'sending', 'unknown', 'processing')
           AND NOT EXISTS (SELECT FROM chargeonce.workers WHERE id = worker)
$$;

CREATE FUNCTION chargeonce.is_plain_move(before chargeonce.state, after chargeonce.state, is_ready boolean) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((after = before) OR ((before = 'sending'::chargeonce.state) AND (after = 'succeeded'::chargeonce.state)) OR (((before = 'held'::chargeonce.state) OR (before = 'queued'::chargeonce.state)) AND ((after = 'held'::chargeonce.state) OR (after = 'canceled'::chargeonce.state) OR ((after = 'queued'::chargeonce.state) AND is_ready))));

CREATE FUNCTION chargeonce.is_refund_answered(before chargeonce.operations, after chargeonce.operations) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (((after).endpoint = 'refunds'::text) AND ((after).stripe_id IS NOT NULL) AND ((after).state = ANY (ARRAY['processing'::chargeonce.state, 'succeeded'::chargeonce.state, 'declined'::chargeonce.state])) AND ((after).state IS DISTINCT FROM (before).state));

CREATE FUNCTION chargeonce.is_renewed(customer text, its_method text, since timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (SELECT FROM chargeonce.renewed_methods
                   WHERE customer_id = customer AND method = its_method AND renewed_at > since)
$$;

CREATE FUNCTION chargeonce.is_retry(attempt integer, account_refusals integer[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (attempt > (1 + COALESCE(cardinality(account_refusals), 0)));

CREATE FUNCTION chargeonce.is_soft(code text, its_advice text) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (SELECT FROM chargeonce.soft_declines
                   WHERE reason = code AND advice = coalesce(its_advice, ''))
$$;

CREATE FUNCTION chargeonce.judge_refund(payment text, asked bigint, promised bigint, second_id text, second_amount bigint) RETURNS TABLE(state chargeonce.state, reason text, amount bigint, amount_left bigint, paid_id text, paid_amount bigint, payment_state chargeonce.state, customer_id text, currency text, run_id text)
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN verdict IS NULL THEN 'queued'
                WHEN verdict = 'awaits_payment' THEN 'held'
                WHEN verdict = 'payment_not_paid' THEN 'canceled'
                ELSE 'rejected' END::chargeonce.state,
           verdict, wanted, unclaimed, paid.id, paid.amount, p.state, p.customer_id, p.currency,
           p.run_id
    FROM (SELECT) one
    LEFT JOIN LATERAL (SELECT id, state, reason, attempt, stripe_id, amount, customer_id, currency, run_id
                       FROM chargeonce.payments WHERE id = payment OFFSET 0) p ON true,
    -- The charge that is to be refunded.
    LATERAL (SELECT coalesce(second_id, p.stripe_id), coalesce(second_amount, p.amount),
                    second_id IS NOT NULL OR p.state IN ('succeeded', 'imported'))
        paid (id, amount, is_paid),
    chargeonce.given_back(p.id, paid.id, paid.amount, second_id IS NOT NULL) back,
    LATERAL (SELECT greatest(back.remains - promised, 0)) l (unclaimed),
    LATERAL (SELECT coalesce(nullif(asked, 0), unclaimed)) w (wanted),
    LATERAL (SELECT CASE
        WHEN p.state = 'canceled' AND NOT is_paid THEN 'payment_not_paid'
        -- A failed payment is waited for only while the schedule may retry it.
        WHEN p.state IN ('declined', 'rejected') AND NOT is_paid AND (
                 chargeonce.schedule() IS NULL
                 OR NOT EXISTS (SELECT FROM chargeonce.retries
                                WHERE payment_id = p.id AND stage <> 'given_up'))
            THEN 'payment_not_paid'
        -- Also when the ledger has no such payment.
        WHEN is_paid IS NOT TRUE THEN 'awaits_payment'
        WHEN paid.id IS NULL OR paid.amount IS NULL OR p.customer_id IS NULL OR p.currency IS NULL
            THEN 'no_stripe_id'
        WHEN disputed > 0 THEN 'charge_disputed'
        -- One in doubt may be booked already, and so counted twice, or may come to nothing.
        WHEN are_in_doubt AND (asked = 0 OR wanted > unclaimed) THEN 'awaits_payment'
        WHEN unclaimed = 0 THEN 'charge_already_refunded'
        WHEN wanted > unclaimed THEN 'more_than_left'
        -- The rest is known only when Stripe has answered the others.
        WHEN asked = 0 AND reserved + promised > 0 THEN 'awaits_payment' END OFFSET 0) v (verdict)
$$;

CREATE FUNCTION chargeonce.keep_cautions(moves chargeonce.move[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    p chargeonce.operations;
    about text;
    any_paid boolean;
    any_failed boolean;
    any_held boolean;
BEGIN
    SELECT bool_or((after).state = 'succeeded'), bool_or((after).state IN ('declined', 'rejected')),
           bool_or((before).state = 'held' OR (after).state = 'held')
    INTO any_paid, any_failed, any_held FROM unnest(moves);

    IF any_failed THEN
        -- In the order of the key, so that two batches cannot deadlock.
        FOR p IN
            SELECT (after).* FROM unnest(moves)
            WHERE (after).state IN ('declined', 'rejected') AND (after).state IS DISTINCT FROM (before).state
              AND chargeonce.is_charge((after).endpoint)
            ORDER BY (after).customer_id, coalesce((after).used_method, (after).payment_method)
        LOOP
            -- As standings_note_end of core/payment/caution.c.
            about := (SELECT subject FROM chargeonce.decline_subjects WHERE reason = p.reason);
            PERFORM chargeonce.note_failed_method(
                p, CASE WHEN p.reason = 'payment_intent_mandate_invalid'
                             AND p.stripe_options::jsonb -> 'mandate' IS NULL THEN 'no_mandate'
                        WHEN about IN ('method', 'consent') THEN p.reason
                        WHEN about IS NULL AND p.advice = 'do_not_try_again' THEN p.advice END,
                p.state = 'declined' AND (about IS NULL OR about IN ('method', 'consent', 'terms')));
        END LOOP;
    END IF;

    -- A debit that was sent before the failure, or a PaymentIntent that the customer has completed,
    -- does not show that the method works now. A row that is locked is failing again.
    IF any_paid THEN
        WITH cleared AS (
            DELETE FROM chargeonce.declined_methods WHERE ctid = ANY (ARRAY(
                SELECT d.ctid FROM unnest(moves), LATERAL (
                    SELECT ctid FROM chargeonce.declined_methods
                    WHERE customer_id = (after).customer_id
                      AND method = coalesce((after).used_method, (after).payment_method)
                      AND failed_at < (after).last_sent_at
                    FOR UPDATE SKIP LOCKED) d
                WHERE (after).state = 'succeeded' AND (before).state IS DISTINCT FROM 'succeeded'))
            RETURNING customer_id, method
        )
        UPDATE chargeonce.method_holds h SET due_at = now() FROM cleared
        WHERE h.customer_id = cleared.customer_id AND coalesce(h.method, cleared.method) = cleared.method;
    END IF;

    IF any_held THEN
        DELETE FROM chargeonce.method_holds WHERE payment_id = ANY (ARRAY(
            SELECT (after).id FROM unnest(moves) WHERE (before).reason IN ('method_ruled_out', 'account_limit')
              AND (after).reason IS DISTINCT FROM (before).reason));
        PERFORM chargeonce.list_limit_holds(ARRAY(
            SELECT (after).id FROM unnest(moves) WHERE (after).reason = 'account_limit'
              AND (before).reason IS DISTINCT FROM 'account_limit'));
        PERFORM chargeonce.list_method_holds(ARRAY(
            SELECT (after).id FROM unnest(moves) WHERE (after).reason = 'method_ruled_out'
              AND (before).reason IS DISTINCT FROM 'method_ruled_out'));
        FOR p IN
            SELECT (after).* FROM unnest(moves)
            WHERE (before).reason = 'maybe_paid' AND (after).reason = 'paid_elsewhere'
        LOOP
            -- It takes the charge that the fewest other payments could have.
            UPDATE chargeonce.unexplained_charges SET payment_id = p.id
            WHERE payment_id IS NULL AND stripe_id = (
                SELECT stripe_id FROM chargeonce.charges_like(p.id, p.customer_id, p.amount, p.currency)
                WHERE payment_id IS NULL ORDER BY noted_at IS NOT NULL, cardinality(found_for), stripe_id
                LIMIT 1);
        END LOOP;
    END IF;
END $$;

CREATE FUNCTION chargeonce.keep_history(moves chargeonce.move[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO chargeonce.history (payment_id, version, at, state, attempt, endpoint, stripe_id,
                                    request_id, reason, detail, actor, note, used_method, advice,
                                    method_type)
    SELECT id, version, updated_at, state, attempt, endpoint, stripe_id, request_id, reason, detail,
           actor, note, coalesce(used_method, payment_method), advice, method_type
    FROM (SELECT (before).*, (after).state AS next FROM unnest(moves)
          WHERE (before).version > 0 AND chargeonce.is_news(before, after)) was
    WHERE NOT (nullif(reason, 'awaits_read') IS NULL AND CASE
        WHEN state = 'queued' AND next = 'sending'
            THEN version = 1 OR (NOT chargeonce.is_charge(endpoint) AND (version = 2 OR actor IS NULL))
        WHEN state = 'sending' AND chargeonce.is_charge(endpoint)
            THEN version <= 2 AND next IN ('succeeded', 'declined', 'rejected')
        ELSE state = 'sending' AND next = 'succeeded' END);
END $$;

CREATE FUNCTION chargeonce.keep_schedule(moves chargeonce.move[], is_repair boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    p chargeonce.operations;
BEGIN
    FOR p IN
        SELECT (after).* FROM unnest(moves)
        WHERE (SELECT chargeonce.schedule()) IS NOT NULL
          AND (after).state <> (before).state AND chargeonce.is_charge((after).endpoint)
          AND ((after).state IN ('declined', 'rejected') OR (before).state IN ('declined', 'rejected')
               OR ((after).attempt > 1 AND (after).state IN ('succeeded', 'canceled')))
    LOOP
        -- Before any row of `retries` is locked, or this could deadlock with end_retries.
        PERFORM pg_advisory_xact_lock_shared(hashtext('chargeonce.retries'));
        IF p.state IN ('queued', 'held') THEN
            UPDATE chargeonce.retries SET due_at = NULL, new_default_at = NULL, tried_at = NULL
            WHERE payment_id = p.id;
        -- The decision to stop collecting may be among the writes that were lost after this send.
        ELSIF p.last_sent_at < (SELECT lost_before FROM chargeonce.place) THEN
            DELETE FROM chargeonce.retries WHERE payment_id = p.id;
        ELSIF is_repair OR NOT chargeonce.plan_retry(p) THEN
            DELETE FROM chargeonce.retries WHERE payment_id = p.id;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION chargeonce.kept_until() RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN noticed_in IS NOT NULL THEN left_at
                ELSE greatest(arrived_at, (SELECT max(seen_at) FROM chargeonce.workers WHERE beats > 0),
                              (SELECT max(seen_at) FROM chargeonce.former_workers)) END
    FROM chargeonce.place
$$;

CREATE FUNCTION chargeonce.knows_of_send(state chargeonce.state, attempt integer, sent integer) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT coalesce(attempt > sent OR state = 'imported'
                    OR (attempt = sent AND state NOT IN ('held', 'queued', 'canceled')), false)
$$;

CREATE FUNCTION chargeonce.lacks_approval(id text, run_id text, customer_id text, amount bigint, currency text, waived text[], options text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $_$
BEGIN
    RETURN EXISTS (SELECT FROM chargeonce.missing_approval($1, $2, $3, $4, $5, $6, $7));
END $_$;

CREATE FUNCTION chargeonce.latency_ms() RETURNS integer
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce((SELECT avg(latency_ms)::integer FROM chargeonce.workers),
                    (SELECT latency_ms FROM chargeonce.last_latency))
$$;

CREATE FUNCTION chargeonce.letters_of(customer text) RETURNS bigint[]
    LANGUAGE sql STABLE
    AS $$
    SELECT ARRAY(
        SELECT id FROM chargeonce.dead_letters d
        WHERE NOT is_erased
          AND (chargeonce.names_customer(value || '\x00'::bytea || coalesce(headers, ''), customer)
               OR customer IN (SELECT chargeonce.payers_in(d))))
$$;

CREATE FUNCTION chargeonce.list_limit_holds(ids text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO chargeonce.method_holds (due_at, payment_id, customer_id, method)
    SELECT now() + least(interval '15 minutes' * 2 ^ least(cardinality(account_refusals) - 1, 7),
                         interval '24 hours'),
           id, customer_id, payment_method
    FROM chargeonce.payments WHERE id = ANY (ids);
END $$;

CREATE FUNCTION chargeonce.list_method_holds(ids text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO chargeonce.method_holds (due_at, payment_id, customer_id, method)
    SELECT (SELECT CASE WHEN count(*) = 0 THEN now() ELSE least(
                min(declines[10] + interval '24 hours')
                    FILTER (WHERE nullif(ruling, 'no_mandate') IS NULL
                              AND declines[10] > now() - interval '24 hours'),
                min(new_default_at + interval '1 minute')
                    FILTER (WHERE p.payment_method IS NULL AND new_default_at > now() - interval '1 minute'))
                END
            FROM chargeonce.declined_methods d
            WHERE d.customer_id = p.customer_id AND d.method = coalesce(p.payment_method, d.method)
              AND (ruling IS NOT NULL OR declines[10] > now() - interval '24 hours')),
           id, customer_id, payment_method
    FROM chargeonce.payments p WHERE id = ANY (ids);
END $$;

CREATE FUNCTION chargeonce.lock_cap_usage() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- A worker that freezes before its commit must not stop the others.
    PERFORM set_config('idle_in_transaction_session_timeout', '5s', true);
    PERFORM pg_advisory_xact_lock(hashtext('chargeonce.cap_usage'));
    WITH noted AS (DELETE FROM chargeonce.cap_changes RETURNING changes)
    INSERT INTO chargeonce.cap_usage AS u
    SELECT c.day, c.cap, c.subject, c.currency, sum(c.amount) FROM noted, unnest(changes) c
    GROUP BY 1, 2, 3, 4
    ON CONFLICT (day, cap, subject, currency) DO UPDATE SET amount = u.amount + excluded.amount;
    DELETE FROM chargeonce.cap_usage WHERE day < chargeonce.utc_day(now()) - 1;
END $$;

CREATE FUNCTION chargeonce.lock_operations(changes_rows boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    take text := format('LOCK chargeonce.operations IN %s MODE',
                        CASE WHEN changes_rows THEN 'EXCLUSIVE' ELSE 'SHARE ROW EXCLUSIVE' END);
    patience text := current_setting('lock_timeout');
BEGIN
    FOR try IN 1 .. 100 LOOP
        BEGIN
            PERFORM set_config('lock_timeout', '300ms', true);
            EXECUTE take;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
        END;
    END LOOP;
    PERFORM set_config('lock_timeout', patience, true);
    EXECUTE take;
END $$;

CREATE FUNCTION chargeonce.look_up(ids text[], customers text) RETURNS TABLE(id text, customer_id text, amount bigint, currency text, state chargeonce.state, version integer, attempt integer, stripe_id text, lacks_command boolean, stripe_options text, method text, ruling text, declines integer, charge_id text, noted_ms bigint)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_bitmapscan TO 'off'
    AS $$
BEGIN
    RETURN QUERY
    SELECT p.id, p.customer_id, p.amount, p.currency, p.state, p.version, p.attempt, p.stripe_id,
           p.customer_id IS NULL OR p.currency IS NULL OR p.idempotency_key IS NULL, p.stripe_options,
           NULL, NULL, NULL::integer, NULL, NULL::bigint
    FROM chargeonce.payments p WHERE p.id = ANY (ids);
    IF chargeonce.has_cautions() THEN
        RETURN QUERY
        SELECT NULL, c.customer_id, c.amount, c.currency, NULL::chargeonce.state, NULL::integer,
               NULL::integer, NULL, NULL::boolean, NULL, c.method, c.ruling, c.declines, c.charge_id,
               c.noted_ms
        FROM chargeonce.cautions c WHERE c.customer_id = ANY (customers::text[])
        ORDER BY c.customer_id, c.charge_id;
    END IF;
END $$;

CREATE FUNCTION chargeonce.loosens_cap(key text, before text, after text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (starts_with(key, 'cap-'::text) AND ((("substring"(after, '^[0-9]+(?:[.][0-9]+)?$'::text))::numeric <= ("substring"(before, '^[0-9]+(?:[.][0-9]+)?$'::text))::numeric) IS NOT TRUE));

CREATE FUNCTION chargeonce.may_end_approval(since timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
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

CREATE FUNCTION chargeonce.missing_approval(id text, run_id text, customer_id text, amount bigint, currency text, waived text[], options text) RETURNS SETOF boolean
    LANGUAGE sql STABLE
    AS $_$
    SELECT true
    WHERE ((run_id IS NOT NULL OR starts_with($1, chargeonce.refund_row_id('')))
           AND NOT EXISTS (SELECT FROM chargeonce.approval_of($1, $3, $4, $5, chargeonce.split_of($7)) OFFSET 0))
          OR (waived IS NOT NULL AND EXISTS (SELECT FROM chargeonce.unapproved_caps($1, $6)))
$_$;

CREATE FUNCTION chargeonce.money_text(amount numeric, currency text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT to_char(amount / unit, 'FM999,999,999,999,999,999,990' || CASE
               WHEN unit = 1000 THEN '.000'
               WHEN unit = 1 OR (currency IN ('isk', 'ugx') AND amount % 100 = 0) THEN ''
               ELSE '.00' END) || coalesce(' ' || upper(currency), '')
    FROM (SELECT CASE WHEN currency IN ('bif', 'clp', 'djf', 'gnf', 'jpy', 'kmf', 'krw', 'mga', 'pyg',
                                        'rwf', 'vnd', 'vuv', 'xaf', 'xof', 'xpf') THEN 1
                      WHEN currency IN ('bhd', 'jod', 'kwd', 'omr', 'tnd') THEN 1000
                      ELSE 100 END) major (unit)
$$;

CREATE TABLE chargeonce.balance_transactions (
    amount bigint NOT NULL,
    fee bigint NOT NULL,
    is_charge boolean NOT NULL,
    paid_id text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    source_id text NOT NULL COLLATE pg_catalog."C",
    currency text NOT NULL COLLATE pg_catalog."C",
    payout_id text COLLATE pg_catalog."C",
    at timestamp with time zone,
    charged bigint,
    charged_in text COLLATE pg_catalog."C",
    kind text DEFAULT 'other'::text NOT NULL,
    payment_id text COLLATE pg_catalog."C",
    charge_id text COLLATE pg_catalog."C",
    follows text COLLATE pg_catalog."C",
    followers smallint
);

CREATE TABLE chargeonce.reversals (
    amount bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    read_at timestamp with time zone NOT NULL,
    respond_by timestamp with time zone,
    version integer DEFAULT 1 NOT NULL,
    takes_money boolean NOT NULL,
    needs_response boolean NOT NULL,
    stripe_id text NOT NULL COLLATE pg_catalog."C",
    payment_id text NOT NULL COLLATE pg_catalog."C",
    paid_id text NOT NULL COLLATE pg_catalog."C",
    charge_id text COLLATE pg_catalog."C",
    kind text NOT NULL,
    currency text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL,
    reason text,
    closed_as text,
    CONSTRAINT reversals_closed_as_check CHECK ((closed_as = ANY (ARRAY['paid_elsewhere'::text, 'written_off'::text]))),
    CONSTRAINT reversals_kind_check CHECK ((kind = ANY (ARRAY['refund'::text, 'dispute'::text, 'return'::text])))
);

CREATE VIEW chargeonce.movements AS
 SELECT m.at,
    m.kind,
    m.payment_id,
    p.run_id,
    p.customer_id,
    m.amount,
    m.currency,
    m.settled,
    m.fee,
    m.settlement_currency,
    m.payout_id,
    m.stripe_id,
    m.transaction_id,
    m.paid_id,
    m.charge_id,
    m.is_booked,
    m.not_before,
    m.learned_at
   FROM (( SELECT t.at,
            t.kind,
            t.payment_id,
                CASE t.kind
                    WHEN 'fee'::text THEN (0)::bigint
                    ELSE t.charged
                END AS amount,
            t.charged_in AS currency,
                CASE t.kind
                    WHEN 'fee'::text THEN (0)::bigint
                    ELSE t.amount
                END AS settled,
                CASE t.kind
                    WHEN 'fee'::text THEN (t.fee - t.amount)
                    ELSE t.fee
                END AS fee,
            t.currency AS settlement_currency,
            t.payout_id,
            NULLIF(t.source_id, ''::text) AS stripe_id,
            t.id AS transaction_id,
            COALESCE(r.paid_id, NULLIF(t.paid_id, ''::text)) AS paid_id,
            t.charge_id,
            (r.stripe_id IS NOT NULL) AS is_booked,
            NULL::timestamp with time zone AS not_before,
            NULL::timestamp with time zone AS learned_at
           FROM (chargeonce.balance_transactions t
             LEFT JOIN chargeonce.reversals r ON (((r.stripe_id = t.source_id) AND (r.payment_id = t.payment_id))))
          WHERE ((t.payment_id IS NOT NULL) OR (t.kind = 'fee'::text))
        UNION ALL
         SELECT NULL::timestamp with time zone,
                CASE
                    WHEN (unshown.rest < 0) THEN r.kind
                    WHEN (r.kind = 'refund'::text) THEN 'failed_refund'::text
                    ELSE 'won_back'::text
                END AS "case",
            r.payment_id,
            unshown.rest,
            r.currency,
            NULL::bigint,
            NULL::bigint,
            NULL::text,
            NULL::text,
            r.stripe_id,
            NULL::text,
            r.paid_id,
            r.charge_id,
            true,
            r.created_at,
            r.updated_at
           FROM chargeonce.reversals r,
            LATERAL ( SELECT (((((- r.amount) * (r.takes_money)::integer))::numeric - COALESCE(sum(balance_transactions.charged), (0)::numeric)))::bigint AS int8
                   FROM chargeonce.balance_transactions
                  WHERE ((balance_transactions.payment_id = r.payment_id) AND (balance_transactions.source_id = r.stripe_id))) unshown(rest)
          WHERE
                CASE
                    WHEN (unshown.rest <> 0) THEN ( SELECT ((payments.state = 'succeeded'::chargeonce.state) AND (payments.stripe_id = r.paid_id))
                       FROM chargeonce.payments
                      WHERE (payments.id = r.payment_id))
                    ELSE NULL::boolean
                END
        UNION ALL
         SELECT NULL::timestamp with time zone,
            'charge'::text,
            p_1.id,
            p_1.amount,
            p_1.currency,
            NULL::bigint,
            NULL::bigint,
            NULL::text,
            NULL::text,
            p_1.stripe_id,
            NULL::text,
            p_1.stripe_id,
            NULL::text,
            false,
            p_1.last_sent_at,
            p_1.updated_at
           FROM chargeonce.payments p_1
          WHERE ((p_1.state = 'succeeded'::chargeonce.state) AND (NOT (EXISTS ( SELECT
                   FROM chargeonce.balance_transactions t
                  WHERE ((t.payment_id = p_1.id) AND (t.kind = 'charge'::text) AND ((p_1.stripe_id = t.paid_id) OR (p_1.stripe_id = t.charge_id)))))))) m
     LEFT JOIN chargeonce.payments p ON ((p.id = m.payment_id)));

CREATE FUNCTION chargeonce.movements_between(since timestamp with time zone, until timestamp with time zone) RETURNS SETOF chargeonce.movements
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM chargeonce.movements
    WHERE at >= coalesce(since, '-infinity') AND at < coalesce(until, 'infinity')
      AND at >= (SELECT covers_from FROM chargeonce.fee_reader)
$$;

CREATE FUNCTION chargeonce.names_customer(bytes bytea, customer text) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN CASE WHEN (POSITION((convert_to(customer, 'UTF8'::name)) IN (bytes)) > 0) THEN ((encode(bytes, 'escape'::text) ~ (('(^|\W|\\\d{3}|\\[nrt])'::text || regexp_replace(encode(convert_to(customer, 'UTF8'::name), 'escape'::text), '\W'::text, '\\\&'::text, 'g'::text)) || '($|[^\w-])'::text)) OR (POSITION(((set_byte('\x00'::bytea, 0, (2 * octet_length(customer))) || convert_to(customer, 'UTF8'::name))) IN (bytes)) > 0)) ELSE false END;

CREATE FUNCTION chargeonce.net_of(state chargeonce.state, amount bigint, refunded bigint, disputed bigint) RETURNS bigint
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN (state = 'succeeded'::chargeonce.state) THEN (amount - COALESCE((refunded + disputed), (0)::bigint)) ELSE (0)::bigint END;

CREATE FUNCTION chargeonce.net_totals(run text, charged json) RETURNS TABLE(currency text, count bigint, refunds bigint, refunded bigint, disputes bigint, disputed bigint, net bigint)
    LANGUAGE sql STABLE PARALLEL SAFE
    AS $$
    SELECT currency, count, coalesce(refunds, 0), coalesce(refunded, 0), coalesce(disputes, 0),
           coalesce(disputed, 0), chargeonce.net_of('succeeded', amount, refunded, disputed)
    FROM json_to_recordset(charged) paid (currency text, count bigint, amount bigint)
    LEFT JOIN (SELECT p.currency,
                      count(nullif(r.refunded, 0)) AS refunds, sum(r.refunded)::bigint AS refunded,
                      count(nullif(r.disputed, 0)) AS disputes, sum(r.disputed)::bigint AS disputed
               FROM chargeonce.reversed r,
                    -- OFFSET keeps this one probe a payment, however stale the statistics are after
                    -- a whole run was refunded.
                    LATERAL (SELECT state, currency, run_id, stripe_id FROM chargeonce.payments
                             WHERE id = r.payment_id OFFSET 0) p
               WHERE p.stripe_id = r.paid_id AND p.state = 'succeeded'
                 AND (run IS NULL OR p.run_id = run)
               GROUP BY 1) came_back USING (currency)
    WHERE currency IS NOT NULL
$$;

CREATE FUNCTION chargeonce.new_refund(payment text, asked bigint, state chargeonce.state, reason text) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN jsonb_build_object('endpoint', 'refunds', 'refund_of', payment, 'asked', asked, 'state', state, 'reason', reason, 'wake_at', CASE reason WHEN 'awaits_payment'::text THEN now() ELSE NULL::timestamp with time zone END);

CREATE FUNCTION chargeonce.note_cap_usage(moves chargeonce.move[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO chargeonce.cap_changes (changes)
    SELECT array_agg((t.day, t.cap, t.subject, p.currency, p.amount)::chargeonce.cap_usage)
    FROM (SELECT chargeonce.is_charge((side).endpoint) AS is_charge, (side).customer_id, (side).run_id,
                 (side).currency, (side).last_sent_at, sum(sign * (side).amount) AS amount
          FROM unnest(moves), LATERAL (SELECT before, -1 UNION ALL SELECT after, 1) both_rows (side, sign)
          WHERE (SELECT counts_caps FROM chargeonce.ledger)
            AND NOT ((after).state = 'sending' AND (before).state = 'queued') IS TRUE
            AND chargeonce.counts_toward_caps((side).state) AND (side).currency IS NOT NULL
          GROUP BY 1, 2, 3, 4, 5 HAVING sum(sign * (side).amount) <> 0) p,
         chargeonce.cap_totals(p.is_charge, p.customer_id, p.run_id,
                               chargeonce.utc_day(p.last_sent_at), chargeonce.utc_day(now())) t
    HAVING count(*) > 0;
END $$;

CREATE FUNCTION chargeonce.note_departure() RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    present record := chargeonce.present_place();
    here text := concat_ws(' ', present.home, present.timeline,
                           extract(epoch FROM present.server_started_at));
    built_at timestamptz;
BEGIN
    IF (SELECT relispopulated FROM pg_class WHERE oid = 'chargeonce.built'::regclass) THEN
        -- Beside a copy that was restored at another site, the ledger may have gone on until now.
        built_at := (SELECT at FROM chargeonce.built JOIN chargeonce.place USING (site));
    END IF;
    UPDATE chargeonce.place
    SET left_at = chargeonce.kept_until(), noticed_in = here,
        noticed_at = CASE WHEN built_at > greatest(arrived_at, noticed_at) THEN built_at ELSE now() END
    WHERE noticed_in IS DISTINCT FROM here
      AND ((home, timeline) IS DISTINCT FROM (present.home, present.timeline)
           OR coalesce(server_started_at <> present.server_started_at,
                       arrived_at < present.server_started_at));
END $$;

CREATE FUNCTION chargeonce.note_failed_method(p chargeonce.operations, its_ruling text, counts boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO chargeonce.declined_methods AS d
        (failed_at, default_at, customer_id, method, ruling, declines)
    SELECT now(), CASE WHEN p.payment_method IS NULL THEN now() END, p.customer_id, used, its_ruling,
           CASE WHEN counts THEN ARRAY[now()] ELSE '{}' END
    FROM coalesce(p.used_method, p.payment_method) used
    WHERE used IS NOT NULL AND p.customer_id IS NOT NULL AND (its_ruling IS NOT NULL OR counts)
    ON CONFLICT (customer_id, method) DO UPDATE
    SET failed_at = now(), default_at = coalesce(excluded.default_at, d.default_at),
        ruling = CASE WHEN chargeonce.ends_consent(excluded.ruling) THEN excluded.ruling
                      ELSE coalesce(nullif(d.ruling, 'no_mandate'), excluded.ruling, d.ruling) END,
        declines = (excluded.declines || d.declines)[1:10];
END $$;

CREATE FUNCTION chargeonce.note_made_good(moves chargeonce.move[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    closed text[];
BEGIN
    WITH noted AS (
        UPDATE chargeonce.refunds r
        SET had_failed_at = CASE WHEN r.asked IS NULL THEN r.created_at ELSE (before).updated_at END
        FROM unnest(moves)
        WHERE r.id = (after).id AND chargeonce.closes_failed_refund(before, after)
        RETURNING r.id
    )
    SELECT array_agg(id) INTO closed FROM noted;
    UPDATE chargeonce.refunds r SET made_good = (
        -- Where the refund that replaced it has failed too, the person has paid what that one owes.
        SELECT own - least(own, greatest(0, CASE WHEN total <= failed_later AND any_is_open THEN total
                                                 ELSE total - failed_later END))
        FROM chargeonce.payments p,
             chargeonce.owed_of(r.id, p.id, coalesce(r.paid_id, p.stripe_id),
                                coalesce(r.paid_amount, p.amount), r.of_second_charge, false)
        WHERE p.id = r.refund_of)
    WHERE r.id = ANY (closed);
END $$;

CREATE FUNCTION chargeonce.note_recovery() RETURNS void
    LANGUAGE sql
    AS $$
    SELECT chargeonce.note_departure();
    UPDATE chargeonce.place
    SET lost_after = left_at, lost_before = noticed_at, recovered_at = now(), has_lost = false,
        unproven_payments_before = NULL, unproven_refunds_before = NULL, newest_at_stripe_s = NULL;
    DELETE FROM chargeonce.unproven;
    SELECT chargeonce.arrive(is_checked => true)
$$;

CREATE FUNCTION chargeonce.note_renewed_method(customer text, its_method text, at timestamp with time zone) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO chargeonce.renewed_methods AS r VALUES (at, customer, its_method)
    ON CONFLICT (customer_id, method) DO UPDATE SET renewed_at = greatest(r.renewed_at, at);
    DELETE FROM chargeonce.declined_methods
    WHERE customer_id = customer AND method = its_method AND failed_at < at
      AND NOT chargeonce.ends_consent(ruling);
    UPDATE chargeonce.method_holds SET due_at = now()
    WHERE customer_id = customer AND coalesce(method, its_method) = its_method;
    UPDATE chargeonce.retries SET new_default_at = now(), tried_at = NULL
    WHERE customer_id = customer AND stage <> 'given_up';
$$;

CREATE FUNCTION chargeonce.note_returned_debit(payment text, kind text, its_reason text) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT chargeonce.note_failed_method(p, 'debit_disputed', false) FROM chargeonce.operations p
    WHERE id = payment AND kind <> 'refund' AND its_reason IS DISTINCT FROM 'insufficient_funds'
      AND (kind = 'return' OR chargeonce.was_debit(id, attempt))
$$;

CREATE FUNCTION chargeonce.note_role() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    new.role := session_user;
    RETURN new;
END $$;

CREATE FUNCTION chargeonce.note_sender() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM chargeonce.note_sending(ARRAY[new.run_id]);
    RETURN new;
END $$;

CREATE FUNCTION chargeonce.note_sending(runs text[]) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    INSERT INTO chargeonce.run_senders SELECT DISTINCT run, session_user FROM unnest(runs) run ORDER BY 1
    ON CONFLICT (run_id, role) DO UPDATE SET sent_at = now()
$$;

CREATE FUNCTION chargeonce.note_superseded_intents(moves chargeonce.move[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO chargeonce.superseded_intents (stripe_id, payment_id)
    SELECT (before).stripe_id, (before).id FROM unnest(moves)
    WHERE (before).state IN ('declined', 'rejected') AND (after).state = 'succeeded'
      AND starts_with((before).stripe_id, 'pi_') AND (before).stripe_id <> (after).stripe_id
    ON CONFLICT DO NOTHING;
END $$;

CREATE FUNCTION chargeonce.open_op(me bigint, server text, my_beats bigint, my_facts bigint, patience text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    stored_beats bigint;
BEGIN
    -- Statements are planned as index probes, however stale the statistics of a table that grows by a
    -- million rows a minute.
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_hashjoin', 'off', true),
            set_config('enable_mergejoin', 'off', true), set_config('jit', 'off', true),
            set_config('max_parallel_workers_per_gather', '0', true),
            set_config('lock_timeout', patience, true),
            CASE current_setting('synchronous_commit')
                WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END,
            -- Nobody waits for this lock. It names the transaction for end_stalled_ops.
            pg_advisory_xact_lock_shared(me);
    stored_beats := (SELECT beats FROM chargeonce.workers WHERE id = me);
    IF server <> chargeonce.server_identity() OR stored_beats < my_beats THEN
        RAISE 'another server or a restored copy answers for the ledger';
    END IF;
    RETURN set_config('chargeonce.is_current',
                      (stored_beats IS NOT NULL
                       AND my_facts = (SELECT version FROM chargeonce.facts))::text, true)::boolean;
END $$;

CREATE FUNCTION chargeonce.owed_of(own_id text, payment text, paid text, paid_amount bigint, is_second boolean, counts_unsent boolean) RETURNS TABLE(total numeric, own bigint, failed_later numeric, is_owed boolean, any_is_open boolean)
    LANGUAGE sql STABLE
    AS $$
    WITH refunds AS MATERIALIZED (
        SELECT * FROM chargeonce.refunds_of(payment, paid, paid_amount, is_second)
        WHERE (state <> 'canceled' OR chargeonce.is_closed(state, reason))
          AND (counts_unsent OR state > 'queued')
    )
    SELECT max(failed_since - (
               SELECT coalesce(sum(later.amount), 0) FROM refunds later
               WHERE later.asked_at > f.failed_at
                  -- A person in Stripe's dashboard may see the failure before the ledger does.
                  OR (later.asked_at >= date_trunc('second', f.asked_at)
                      AND later.found_at >= f.failed_at))),
           max(f.failed) FILTER (WHERE f.id = own_id),
           max(failed_since - f.failed) FILTER (WHERE f.id = own_id),
           bool_or(f.id = own_id), bool_or(f.state <> 'canceled')
    FROM (SELECT *, sum(failed) OVER (ORDER BY failed_at DESC, id DESC) AS failed_since
          FROM refunds WHERE failed_at IS NOT NULL) f
$$;

CREATE FUNCTION chargeonce.payers_in(letter chargeonce.dead_letters) RETURNS SETOF text
    LANGUAGE sql STABLE
    AS $$
    SELECT customer_id FROM chargeonce.operations
    WHERE id = ANY (letter.payment_id || ARRAY(
        SELECT (regexp_matches(encode(letter.value, 'escape'),
                               '"[^"]*(?:order|payment|invoice|refund)[^"]*(?:id|of)"\s*:\s*"([^"]+)"', 'gi'))[1]
        WHERE position('cus_' IN letter.value) = 0 LIMIT 20))
$$;

CREATE FUNCTION chargeonce.payments_charged_as(wanted text[]) RETURNS TABLE(stripe_id text, id text, customer_id text, currency text)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    WITH given AS MATERIALIZED (SELECT name, hashtext(name) AS hash FROM unnest(wanted) name),
    likely AS (
        SELECT name, s.id
        FROM given, LATERAL (SELECT payment_ids[unnest(array_positions(hashes, hash))]
                             FROM chargeonce.stripe_ids
                             WHERE bucket = chargeonce.stripe_id_bucket(hash) OFFSET 0) s (id)
        UNION ALL
        -- A full join cannot be a loop, which the planner would choose for arrays of unknown sizes.
        SELECT name, s.id
        FROM given FULL JOIN (SELECT unnest(hashes), unnest(payment_ids) FROM chargeonce.stripe_ids
                              WHERE bucket = -1 AND wanted <> '{}') s (hash, id) USING (hash)
        WHERE num_nulls(name, s.id) = 0
    )
    SELECT p.*
    FROM likely, LATERAL (SELECT stripe_id, id, customer_id, currency FROM chargeonce.payments
                          WHERE id = likely.id OFFSET 0) p
    WHERE p.stripe_id = name
$$;

CREATE FUNCTION chargeonce.payments_of(customer text) RETURNS TABLE(id text, state chargeonce.state, reason text, created_at timestamp with time zone)
    LANGUAGE plpgsql STABLE ROWS 20
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    RETURN QUERY SELECT p.id, p.state, p.reason, p.created_at FROM chargeonce.payments p
                 WHERE hashtext(customer_id) = hashtext(customer) AND customer_id = customer;
END $$;

CREATE TABLE chargeonce.payouts (
    arrives_at timestamp with time zone NOT NULL,
    is_listed boolean DEFAULT false NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL,
    listed_after text,
    created_at timestamp with time zone,
    amount bigint,
    currency text COLLATE pg_catalog."C",
    is_automatic boolean DEFAULT true NOT NULL,
    can_be_listed boolean DEFAULT true NOT NULL
);

CREATE FUNCTION chargeonce.payouts_between(since timestamp with time zone, until timestamp with time zone) RETURNS SETOF chargeonce.payouts
    LANGUAGE sql STABLE
    AS $$
    SELECT p.* FROM chargeonce.payouts p, greatest(chargeonce.utc_day(arrives_at)::timestamptz, created_at) at
    WHERE created_at IS NOT NULL AND at >= since AND at < until
$$;

CREATE FUNCTION chargeonce.plan_retry(p chargeonce.operations) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    waits interval[] := chargeonce.schedule();
    first integer;
    is_soft boolean;
    due timestamptz;
BEGIN
    -- Under this lock, end_retries comes wholly before the check of the run or after the commit.
    PERFORM pg_advisory_xact_lock_shared(hashtext('chargeonce.retries'));
    IF waits IS NULL OR chargeonce.is_collectable(p.state, p.reason) IS NOT TRUE
        OR p.idempotency_key IS NULL OR chargeonce.run_is_canceled(p.run_id) THEN
        RETURN false;
    END IF;
    first := coalesce((SELECT first_attempt FROM chargeonce.retries WHERE payment_id = p.id),
                      p.attempt);
    is_soft := chargeonce.is_soft(p.reason, p.advice);
    -- In seconds, so that a day is 24 hours in every time zone.
    due := CASE WHEN is_soft THEN p.updated_at
        + make_interval(secs => extract(epoch FROM waits[p.attempt - first + 1])) END;
    INSERT INTO chargeonce.retries AS r (payment_id, customer_id, first_attempt, due_at,
                                         new_default_at, stage)
    VALUES (p.id, p.customer_id, first, due,
            -- The default was read long ago, and any change since then found nothing to wake.
            CASE WHEN NOT is_soft AND p.payment_method IS NULL
                      AND coalesce(p.last_sent_at, p.updated_at) < now() - interval '1 minute'
                 THEN now() END,
            CASE WHEN due IS NOT NULL THEN 'scheduled'
                 WHEN is_soft THEN 'given_up' ELSE 'waiting_for_customer' END)
    ON CONFLICT (payment_id) DO UPDATE
    SET due_at = excluded.due_at, stage = excluded.stage, tried_at = NULL, detail = NULL,
        new_default_at = coalesce(r.new_default_at, excluded.new_default_at);
    RETURN true;
END $$;

CREATE FUNCTION chargeonce.present_place(OUT home text, OUT timeline bigint, OUT server_started_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    server_started_at := pg_postmaster_start_time();
    home := concat_ws(' ', (SELECT system_identifier FROM pg_control_system()),
                      (SELECT oid FROM pg_database WHERE datname = current_database()),
                      'chargeonce.payments'::regclass::oid,
                      (SELECT xmin FROM chargeonce.migrations WHERE version = 1));
    timeline := ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint;
EXCEPTION WHEN object_not_in_prerequisite_state OR feature_not_supported THEN
END $$;

CREATE FUNCTION chargeonce.queue_approved(ids text[], by_actor text, with_note text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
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

CREATE FUNCTION chargeonce.raise_caps(items json, actor text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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

CREATE FUNCTION chargeonce.raise_facts_version() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    UPDATE chargeonce.facts SET version = version + 1 WHERE xmin <> pg_current_xact_id()::xid;
    RETURN NULL;
END $$;

CREATE FUNCTION chargeonce.receive_letter() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    new.digest := sha256(new.value);
    IF EXISTS (SELECT FROM chargeonce.dead_letters WHERE digest = new.digest AND is_erased) THEN
        RETURN chargeonce.erased_letter(new);
    END IF;
    IF NOT EXISTS (SELECT FROM chargeonce.forgotten) THEN
        RETURN new;
    END IF;
    RETURN CASE WHEN EXISTS (
        SELECT FROM chargeonce.forgotten
        WHERE customer_id IN (SELECT chargeonce.payers_in(new))
        UNION ALL
        SELECT FROM chargeonce.forgotten
        WHERE customer_id = ANY (ARRAY(
                  SELECT left(word, generate_series(5, length(word)))
                  FROM (SELECT (regexp_matches(encode(new.value, 'escape'), 'cus_[\w-]{1,80}', 'g'))[1]
                        LIMIT 20) found (word)))
          AND chargeonce.names_customer(new.value, customer_id))
    THEN chargeonce.erased_letter(new) ELSE new END;
END $$;

CREATE FUNCTION chargeonce.record(ids text[], versions integer[], states chargeonce.state[], stripe_ids text[], request_ids text[], reasons text[], details text[], advices text[], method_types text[], amounts bigint[], check_counts integer[], waits_ms bigint[], line_places integer[], forbid_resends boolean[], former_workers bigint[], silence interval) RETURNS SETOF text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    RETURN QUERY SELECT unnest(chargeonce.write(ARRAY(
        SELECT (r.id, r.version, jsonb_build_object(
                   'state', CASE WHEN is_approved THEN 'queued' ELSE r.state END,
                   'reason', CASE WHEN NOT is_approved THEN r.reason END,
                   'detail', r.detail, 'advice', r.advice, 'stripe_id', r.stripe_id,
                   'checks', greatest(r.checks, is_followed::integer))
                   || jsonb_strip_nulls(jsonb_build_object(
                          'request_id', r.request_id, 'amount', r.amount, 'method_type', r.method_type,
                          'need', CASE WHEN line_place > 0 THEN 'parked' END,
                          'due_at', now() + CASE
                              -- A late resend replays an old answer, whose event may have passed.
                              WHEN is_followed AND (p.state = 'processing'
                                                    OR p.key_sent_at > now() - interval '10 minutes')
                              THEN (14 + random()) * interval '24 hours'
                              ELSE wait_ms * interval '1 millisecond'
                                   + coalesce(line_place, 0) * interval '1 microsecond' END))
                   || CASE WHEN forbids_resend THEN '{"key_sent_at": null}' ELSE '{}' END::jsonb
               )::chargeonce.change
        FROM (SELECT unnest(ids), unnest(versions), unnest(states), unnest(stripe_ids),
                     unnest(request_ids), unnest(reasons), unnest(details), unnest(advices),
                     unnest(amounts), unnest(check_counts), unnest(waits_ms), unnest(line_places),
                     unnest(forbid_resends), unnest(former_workers), unnest(method_types))
             r (id, version, state, stripe_id, request_id, reason, detail, advice, amount, checks,
                wait_ms, line_place, forbids_resend, former_worker, method_type),
             LATERAL (SELECT * FROM chargeonce.operations WHERE id = r.id OFFSET 0) p,
             LATERAL (SELECT
                 -- Events settle a debit. It is polled only if it stays open for longer than banks take.
                 (r.state = 'processing' AND r.stripe_id IS NOT NULL AND wait_ms > 0
                  AND (SELECT chargeonce.debits_are_followed())) IS TRUE,
                 -- The approval may have come since the worker took the row.
                 CASE WHEN r.state = 'held' AND r.reason = 'unapproved'
                      THEN NOT chargeonce.lacks_approval(p.id, p.run_id, p.customer_id, p.amount,
                                                         p.currency, p.waived, p.stripe_options)
                      ELSE false END OFFSET 0) facts (is_followed, is_approved)
        -- After a reconnect the ledger may have lost commits. It then counts versions a second time, so
        -- the worker must match too. And once that worker has been silent for too long, another may
        -- have sent the row in what was lost, so it stays in doubt.
        WHERE p.version = r.version
          AND (former_worker IS NULL OR p.worker = former_worker
               AND (p.state <> 'sending' OR r.state NOT IN ('queued', 'held')
                    OR (SELECT seen_at >= now() - silence FROM chargeonce.workers
                        WHERE id = p.worker))))));
END $$;

CREATE FUNCTION chargeonce.record_paid(ids text[], addresses tid[], stripe_ids text[], request_ids text[]) RETURNS SETOF text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_hashjoin TO 'on'
    SET enable_nestloop TO 'off'
    AS $$
DECLARE
    paid text[] := ids;
    written integer;
BEGIN
    -- One scan of all the addresses is cheaper than a scan for each. IS TRUE keeps the planner from
    -- hashing the ids, and off the key's index.
    UPDATE chargeonce.payments p
    SET version = 2, state = 'succeeded', worker = NULL, updated_at = now(), request = NULL,
        stripe_id = r.stripe_id, request_id = r.request_id
    FROM (SELECT unnest(ids), unnest(addresses), unnest(stripe_ids), unnest(request_ids))
         r (id, address, stripe_id, request_id)
    WHERE p.ctid = ANY (addresses) AND p.ctid = r.address AND (p.id = r.id) IS TRUE
      AND p.version = 1 AND p.state = 'sending' AND p.xmax = 0;
    GET DIAGNOSTICS written = ROW_COUNT;
    PERFORM set_config('enable_nestloop', 'on', true), set_config('enable_hashjoin', 'off', true);
    IF written < cardinality(ids) THEN
        paid := ARRAY(SELECT id FROM chargeonce.payments
                      WHERE id = ANY (ids) AND xmin = pg_current_xact_id()::xid);
    END IF;
    INSERT INTO chargeonce.stripe_ids (bucket, hashes, payment_ids)
    VALUES (-1, ARRAY(SELECT hashtext(unnest(stripe_ids))), ids);
    IF chargeonce.results_are_wanted() THEN
        PERFORM chargeonce.announce_payments(paid);
    END IF;

    IF cardinality(paid) < cardinality(ids) THEN
        paid := paid || chargeonce.write(ARRAY(
            SELECT (id, 1, jsonb_build_object('state', 'succeeded', 'stripe_id', stripe_id,
                                              'request_id', request_id))::chargeonce.change
            FROM unnest(ids, stripe_ids, request_ids) r (id, stripe_id, request_id)));
        RETURN QUERY SELECT unnest(ids) EXCEPT SELECT unnest(paid);
    END IF;
END $$;

CREATE FUNCTION chargeonce.refund_amount(r chargeonce.refunds) RETURNS TABLE(stands_for bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(r.amount, nullif(r.asked, 0), CASE WHEN r.state = 'held' THEN (
        SELECT rest FROM chargeonce.rest_to_come(r.refund_of, r.paid_id, r.paid_amount, r.created_at,
                                                 r.id)) END)
$$;

CREATE FUNCTION chargeonce.refund_as_ordered(payment text, asked bigint, state chargeonce.state, reason text, amount bigint, paid_id text, paid_amount bigint, of_second_charge boolean, needs_approval boolean) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN (CASE WHEN ((state = 'queued'::chargeonce.state) AND needs_approval) THEN chargeonce.new_refund(payment, asked, 'held'::chargeonce.state, 'unapproved'::text) ELSE chargeonce.new_refund(payment, asked, state, reason) END || jsonb_build_object('amount', CASE state WHEN 'queued'::chargeonce.state THEN amount ELSE NULL::bigint END, 'paid_id', CASE WHEN ((state = 'queued'::chargeonce.state) OR of_second_charge) THEN paid_id ELSE NULL::text END, 'paid_amount', CASE WHEN ((state = 'queued'::chargeonce.state) OR of_second_charge) THEN paid_amount ELSE NULL::bigint END, 'of_second_charge', of_second_charge, 'asked_by', SESSION_USER));

CREATE FUNCTION chargeonce.refund_key(row_id text, payment text, amount bigint) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF payment IS NULL THEN
        payment := (SELECT refund_of FROM chargeonce.refunds WHERE id = row_id);
    END IF;
    RETURN 'kr_' || left(encode(sha256(convert_to(
        substr(row_id, 9) || '|' || payment || '|' || amount, 'UTF8')), 'hex'), 40);
END $$;

CREATE FUNCTION chargeonce.refunds_of(payment text, paid text, paid_amount bigint, is_second boolean) RETURNS TABLE(id text, name text, batch text, state chargeonce.state, reason text, amount bigint, stands boolean, asked_at timestamp with time zone, failed_at timestamp with time zone, failed bigint, found_at timestamp with time zone)
    LANGUAGE sql STABLE
    AS $$
    SELECT o.id, o.refund_id, o.batch, o.state, o.reason, coalesce(stands_for, refunds_of.paid_amount),
           o.state <= 'succeeded' OR (o.state = 'canceled' AND o.reason = 'paid_elsewhere') IS TRUE,
           o.created_at,
           -- One that was rebuilt from Stripe may have failed long before.
           CASE WHEN o.has_failed
                     AND (o.reason IS DISTINCT FROM 'charge_already_refunded' OR o.amount IS NULL)
                THEN CASE WHEN o.asked IS NULL THEN o.created_at ELSE o.updated_at END
                WHEN o.made_good IS DISTINCT FROM 0 THEN o.had_failed_at END,
           coalesce(o.made_good, stands_for, refunds_of.paid_amount),
           CASE WHEN o.asked IS NULL AND o.state <= 'succeeded' THEN 'infinity'::timestamptz END
    FROM chargeonce.refunds o, chargeonce.refund_amount(o)
    WHERE o.refund_of = payment AND (o.paid_id = paid OR (o.paid_id IS NULL AND NOT is_second))
    UNION ALL
    SELECT NULL, b.stripe_id, NULL,
           CASE b.status WHEN 'succeeded' THEN 'succeeded' ELSE 'processing' END::chargeonce.state,
           NULL, b.amount, true, b.created_at, NULL, NULL, b.updated_at
    FROM chargeonce.reversals b
    WHERE b.payment_id = payment AND b.paid_id = paid AND b.kind = 'refund' AND b.takes_money
      AND NOT EXISTS (SELECT FROM chargeonce.refunds o
                      WHERE o.refund_of = payment AND o.stripe_id = b.stripe_id)
$$;

CREATE FUNCTION chargeonce.refunds_that_follow(moves chargeonce.move[]) RETURNS chargeonce.change[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    ended text[];      -- refunds that wait no more, whose wake_at is cleared here
    paid_late text[];  -- payments that are paid, and may have failed or been canceled before
    answered text[];
    closes_any boolean;
    revived chargeonce.change[];
BEGIN
    -- A payment that is paid at its first send has no dropped refund, and wake_refunds finds the others.
    SELECT array_agg((after).id) FILTER (WHERE (before).reason = 'awaits_payment'
                                           AND (after).reason IS DISTINCT FROM 'awaits_payment'),
           array_agg((after).id) FILTER (WHERE (after).state IN ('succeeded', 'imported')
                                           AND (before).state NOT IN ('succeeded', 'imported')
                                           AND chargeonce.is_charge((after).endpoint)
                                           AND ((after).version > 2 OR (before).state <> 'sending')),
           array_agg((after).stripe_id) FILTER (WHERE chargeonce.is_refund_answered(before, after)),
           bool_or(chargeonce.closes_failed_refund(before, after))
    INTO ended, paid_late, answered, closes_any FROM unnest(moves);

    IF closes_any THEN
        PERFORM chargeonce.note_made_good(moves);
    END IF;
    IF ended IS NOT NULL THEN
        UPDATE chargeonce.refunds SET wake_at = NULL
        WHERE id = ANY (ended) AND coalesce(wake_at, 'infinity') < 'infinity';
    END IF;
    IF paid_late IS NOT NULL THEN
        -- Those that wait are locked too, as a verdict that drops one may be about to commit.
        WITH woken AS (
            UPDATE chargeonce.refunds SET wake_at = now()
            WHERE refund_of = ANY (paid_late) AND reason IN ('payment_not_paid', 'awaits_payment')
            RETURNING id, version, state
        )
        SELECT array_agg((id, version, '{"state": "held", "reason": "awaits_payment"}')::chargeonce.change)
        INTO revived FROM woken WHERE state = 'canceled';
    END IF;
    RETURN revived || CASE WHEN answered IS NOT NULL THEN chargeonce.follow_books(answered) END;
END $$;

CREATE FUNCTION chargeonce.rest_to_come(payment text, second_id text, second_amount bigint, asked_at timestamp with time zone, own_id text) RETURNS TABLE(rest bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT greatest(free - waiting.amount, 0)::bigint
    FROM chargeonce.payments p,
         LATERAL (SELECT coalesce(second_id, p.stripe_id), coalesce(second_amount, p.amount))
             paid (id, amount),
         chargeonce.given_back(p.id, paid.id, paid.amount, second_id IS NOT NULL) back,
         LATERAL (SELECT coalesce(sum(o.asked), 0) AS amount,
                         bool_or(o.asked = 0 AND (o.created_at, o.id) < (asked_at, own_id))
                             AS take_the_rest
                  FROM chargeonce.refunds o
                  WHERE o.refund_of = p.id AND o.state = 'held' AND o.amount IS NULL
                    AND o.paid_id IS NOT DISTINCT FROM second_id) waiting,
         LATERAL (SELECT CASE WHEN take_the_rest THEN 0 ELSE back.remains END) f (free)
    WHERE p.id = payment AND paid.amount IS NOT NULL
$$;

CREATE FUNCTION chargeonce.results_are_wanted() RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT writes_results FROM chargeonce.ledger);
END $$;

CREATE FUNCTION chargeonce.retire_dead_workers(me bigint, silence interval) RETURNS bigint
    LANGUAGE sql
    AS $$
    SELECT coalesce(sum(chargeonce.retire_worker(id)), 0)::bigint
    FROM (SELECT id FROM chargeonce.workers
          WHERE seen_at < now() - silence AND id <> me
            AND (SELECT started_at < now() - silence / 3 FROM chargeonce.workers WHERE id = me)
          FOR UPDATE SKIP LOCKED) dead
$$;

CREATE FUNCTION chargeonce.retire_worker(gone bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    claimed text[] := ARRAY(SELECT unnest(ids) FROM chargeonce.claims WHERE worker = gone);
    was chargeonce.workers;
    freed text[];
BEGIN
    DELETE FROM chargeonce.workers WHERE id = gone RETURNING * INTO was;
    IF was.beats > 0 THEN
        INSERT INTO chargeonce.former_workers VALUES (was.id, was.beats, was.seen_at);
        -- A worker that comes back later than this takes the ledger for one that has lost writes.
        DELETE FROM chargeonce.former_workers
        WHERE id IN (SELECT id FROM chargeonce.former_workers
                     WHERE seen_at < was.seen_at - interval '90 days' ORDER BY id LIMIT 2
                     FOR UPDATE SKIP LOCKED);
    END IF;
    freed := chargeonce.write(ARRAY(
        SELECT (id, version, CASE state WHEN 'sending' THEN '{"state": "unknown", "reason": "worker_died"}'
                                        ELSE '{}' END)::chargeonce.change
        FROM chargeonce.operations p WHERE id = ANY (claimed) AND chargeonce.is_orphan(p.state, p.worker)));
    claimed := ARRAY(SELECT id FROM chargeonce.operations p
                     WHERE id = ANY (claimed) AND chargeonce.is_orphan(p.state, p.worker));
    IF cardinality(claimed) > 0 THEN
        WITH stand_in AS (
            INSERT INTO chargeonce.workers (name, started_at, seen_at)
            VALUES (was.name, was.started_at, was.seen_at) RETURNING id)
        INSERT INTO chargeonce.claims SELECT id, 1, claimed FROM stand_in;
    END IF;
    RETURN cardinality(freed);
END $$;

CREATE FUNCTION chargeonce.reversals_changed(stripe_ids text[]) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT chargeonce.announce_reversals(stripe_ids);
    SELECT chargeonce.write(chargeonce.follow_books(stripe_ids));
$$;

CREATE FUNCTION chargeonce.run_books(run text, received json, compares_ids boolean) RETURNS TABLE(currency text, place integer, line text, count bigint, amount bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT currency, place, line, sum(value) FILTER (WHERE measure = 'count'),
           sum(value) FILTER (WHERE measure = 'amount')
    FROM (SELECT currency, measure,
                 sum(value * (part = 'expected')::integer) AS expected,
                 sum(value * (part = 'received')::integer) AS arrived,
                 sum(value * (part IN ('ended', 'open'))::integer) AS elsewhere,
                 sum(value * (part = 'open')::integer) AS open_elsewhere,
                 sum(value * (part = 'unseen')::integer) AS unseen
          FROM (SELECT 'expected' AS part, currency, count, amount
                FROM chargeonce.run_expectations WHERE run_id = run
                UNION ALL
                SELECT 'received', *
                FROM json_to_recordset(received) r (currency text, count bigint, amount bigint)
                WHERE currency IS NOT NULL
                UNION ALL
                SELECT CASE WHEN state IS NULL THEN 'unseen'
                            WHEN state <= 'processing' THEN 'open' ELSE 'ended' END,
                       currency, count(*), sum(amount)
                FROM chargeonce.absent_from_run(run) WHERE compares_ids GROUP BY 1, 2) parts,
               LATERAL (VALUES ('count', count), ('amount', amount)) measures (measure, value)
          GROUP BY 1, 2) totals,
         greatest(expected - arrived - elsewhere, unseen) AS missing,
         LATERAL (VALUES (1, 'expected', expected), (2, 'received', arrived),
                         (3, 'elsewhere', elsewhere), (4, 'never_received', missing),
                         (5, 'unexpected', arrived + elsewhere + missing - expected),
                         (6, 'open_elsewhere', open_elsewhere)) lines (place, line, value)
    WHERE line = 'open_elsewhere'
       OR EXISTS (SELECT FROM chargeonce.run_expectations WHERE run_id = run)
    GROUP BY 1, 2, 3
$$;

CREATE FUNCTION chargeonce.run_is_canceled(run text) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (SELECT FROM chargeonce.run_states WHERE run_id = run AND state <> 'paused')
$$;

CREATE FUNCTION chargeonce.run_is_paused(run text) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (SELECT FROM chargeonce.run_states WHERE run_id = run AND state = 'paused')
$$;

CREATE FUNCTION chargeonce.schedule() RETURNS interval[]
    LANGUAGE sql STABLE
    AS $$
    SELECT string_to_array(value, ',')::interval[] FROM chargeonce.policy WHERE key = 'retry-after'
$$;

CREATE FUNCTION chargeonce.server_identity() RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
                     (SELECT oid FROM pg_database WHERE datname = current_database()),
                     'chargeonce.workers'::regclass::oid);
END $$;

CREATE FUNCTION chargeonce.settlement_of(payment text, paid text, charged bigint, charged_in text) RETURNS TABLE(settlement_currency text, gross bigint, fee bigint, payout_id text, is_split boolean, charged_at timestamp with time zone)
    LANGUAGE sql STABLE
    AS $$
    SELECT min(m.settlement_currency),
           (CASE WHEN min(m.settlement_currency) <> charged_in THEN sum(settled)
                 ELSE charged + coalesce(sum(amount) FILTER (WHERE kind NOT IN ('charge', 'failed_debit')), 0)
            END)::bigint,
           CASE WHEN bool_or(kind = 'charge' AND m.fee <> 0) THEN sum(m.fee)::bigint END,
           min(m.payout_id),
           count(m.payout_id) > 0 AND (count(m.payout_id) < count(*) OR min(m.payout_id) <> max(m.payout_id)),
           max(at) FILTER (WHERE kind = 'charge')
    FROM chargeonce.movements m
    WHERE payment_id = payment AND paid IN (paid_id, charge_id)
      AND (is_booked OR (kind IN ('charge', 'failed_debit') AND transaction_id IS NOT NULL))
    HAVING bool_or(kind = 'charge') AND min(m.settlement_currency) = max(m.settlement_currency)
       AND (bool_and(settled IS NOT NULL) OR (min(m.settlement_currency) = charged_in AND bool_and(
                settled IS NOT NULL OR kind IN ('refund', 'failed_refund'))))
$$;

CREATE FUNCTION chargeonce.share_rates(me bigint, waits boolean[], used double precision[]) RETURNS double precision[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    shares float8[] := '{}';
BEGIN
    IF array_remove(used, NULL) <> '{}' THEN
        PERFORM pg_advisory_xact_lock(hashtext('chargeonce.share_rate'));
        SELECT array_agg(CASE WHEN used[i] IS NOT NULL THEN greatest(least(1 - held, CASE
                   WHEN waits[i] THEN greatest((1 - kept) / (waiting + 1), even)
                   WHEN waiting > 0 THEN least(used[i] * 1.2, even)
                   ELSE greatest(used[i] * 1.2, even) END), 0) END ORDER BY i)
        INTO shares FROM generate_subscripts(used, 1) i,
        LATERAL (SELECT 1.0 / (count(*) + 1) AS even,
                        count(*) FILTER (WHERE rate_waits[i]) AS waiting,
                        coalesce(sum(rate_used[i] * 1.2) FILTER (WHERE NOT rate_waits[i]), 0) AS kept,
                        coalesce(sum(rate_shares[i]), 0) AS held
                 FROM chargeonce.workers
                 WHERE id <> me AND rate_used[i] IS NOT NULL
                   AND seen_at > now() - interval '2 seconds') others;
    END IF;
    UPDATE chargeonce.workers
    SET seen_at = now(), rate_waits = waits, rate_used = used, rate_shares = shares WHERE id = me;
    RETURN CASE WHEN found THEN shares END;
END $$;

CREATE FUNCTION chargeonce.spend_caps(are_refunds boolean[], customers text[], runs text[], currencies text[], amounts bigint[], waived text[], caps jsonb) RETURNS TABLE(place integer, reason text, detail text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    today date := chargeonce.utc_day(now());
    all_fit boolean;
    item record;
    admitted bigint[];  -- so far, to each total; a slot is a place in this
    total bigint;
    held integer[] := '{}';
BEGIN
    IF caps IS NULL AND NOT (SELECT counts_caps FROM chargeonce.ledger) THEN
        RETURN;
    END IF;
    PERFORM chargeonce.lock_cap_usage();

    -- Nearly every batch fits, so all of it is added first. Only a customer's total needs the customer,
    -- and without that the batch is a few rows.
    WITH batch AS MATERIALIZED (
        SELECT is_refund IS NOT TRUE AS is_charge, customer_id COLLATE "C", run_id COLLATE "C",
               currency COLLATE "C", amount
        FROM (SELECT unnest(are_refunds), unnest(customers), unnest(runs), unnest(currencies),
                     unnest(amounts)) p (is_refund, customer_id, run_id, currency, amount)
        WHERE amount IS NOT NULL
    ), by_run AS MATERIALIZED (
        SELECT is_charge, run_id, currency, sum(amount) AS amount, max(amount) AS largest
        FROM batch GROUP BY 1, 2, 3
    ), totals AS (
        INSERT INTO chargeonce.cap_usage AS u (day, cap, subject, currency, amount)
        SELECT day, cap, subject, currency, sum(amount)
        FROM by_run, chargeonce.cap_totals(is_charge, NULL, run_id, today, today) GROUP BY 1, 2, 3, 4
        UNION ALL
        -- In the order of the key, whose pages are then read once.
        (SELECT today, 'cap_customer_day', customer_id, currency, sum(amount)
         FROM batch WHERE is_charge GROUP BY 3, 4 ORDER BY 3, 4)
        ON CONFLICT (day, cap, subject, currency) DO UPDATE SET amount = u.amount + excluded.amount
        RETURNING cap, currency, amount
    )
    SELECT bool_or(amount > (caps -> currency ->> cap)::bigint) IS NOT TRUE INTO all_fit
    FROM (SELECT cap, currency, max(amount) AS amount FROM totals GROUP BY 1, 2
          UNION ALL SELECT 'cap_charge', currency, largest FROM by_run WHERE is_charge) highest;
    IF all_fit THEN
        RETURN;
    END IF;

    -- One by one then, each with its caps in the order in which it is checked against them.
    admitted := array_fill(0, ARRAY[4 * cardinality(amounts)]);
    FOR item IN
        SELECT i, array_agg(cap ORDER BY rank) AS caps, array_agg(most ORDER BY rank) AS limits,
               array_agg(used ORDER BY rank) AS used, array_agg(slot ORDER BY rank) AS slots
        FROM (SELECT i, t.cap, (caps -> currencies[i] ->> t.cap)::bigint AS most,
                     array_position('{cap_charge,cap_customer_day,cap_run,cap_day}', t.cap) AS rank,
                     -- The total as it was without this batch.
                     coalesce((SELECT u.amount FROM chargeonce.cap_usage u
                               WHERE (u.day, u.cap, u.subject, u.currency)
                                   = (t.day, t.cap, t.subject, currencies[i]))
                              - sum(amounts[i]) OVER (PARTITION BY t.subject, t.cap, currencies[i]),
                              0)::bigint AS used,
                     dense_rank() OVER (ORDER BY t.subject, t.cap, currencies[i]) AS slot
              FROM generate_subscripts(amounts, 1) i,
                   LATERAL (SELECT * FROM chargeonce.cap_totals(are_refunds[i] IS NOT TRUE, customers[i],
                                                                runs[i], today, today)
                            UNION ALL SELECT NULL, 'cap_charge', i::text
                            WHERE are_refunds[i] IS NOT TRUE) t
              WHERE amounts[i] IS NOT NULL AND caps -> currencies[i] ? t.cap) checks
        GROUP BY i ORDER BY i
    LOOP
        place := item.i;
        reason := NULL;
        FOR c IN 1 .. cardinality(item.caps) LOOP
            total := item.used[c] + admitted[item.slots[c]] + amounts[place];
            IF total > item.limits[c] AND (item.caps[c] = ANY (waived[place]::text[])) IS NOT TRUE THEN
                reason := item.caps[c];
                detail := format('It would make %s where %s%s allows %s.',
                                 chargeonce.money_text(total, currencies[place]),
                                 CASE WHEN reason <> 'cap_refund_day' THEN '--' END,
                                 replace(reason, '_', '-'),
                                 chargeonce.money_text(item.limits[c], currencies[place]));
                EXIT;
            END IF;
        END LOOP;
        IF reason IS NULL THEN
            FOR c IN 1 .. cardinality(item.caps) LOOP
                admitted[item.slots[c]] := admitted[item.slots[c]] + amounts[place];
            END LOOP;
        ELSE
            held := held || place;
            RETURN NEXT;
        END IF;
    END LOOP;

    -- What is held leaves the totals again.
    INSERT INTO chargeonce.cap_changes (changes)
    SELECT array_agg((t.day, t.cap, t.subject, currencies[i], -amounts[i])::chargeonce.cap_usage)
    FROM unnest(held) i,
         chargeonce.cap_totals(are_refunds[i] IS NOT TRUE, customers[i], runs[i], today, today) t
    HAVING count(*) > 0;
END $$;

CREATE FUNCTION chargeonce.split_of(options text) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN CASE WHEN (options IS NOT NULL) THEN NULLIF(jsonb_strip_nulls(jsonb_build_object('transfer_data', ((options)::jsonb -> 'transfer_data'::text), 'on_behalf_of', ((options)::jsonb -> 'on_behalf_of'::text), 'application_fee_amount', ((options)::jsonb -> 'application_fee_amount'::text))), '{}'::jsonb) ELSE NULL::jsonb END;

CREATE FUNCTION chargeonce.stop_sending(ids text[]) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT chargeonce.write(ARRAY(
        SELECT (id, version, '{"key_sent_at": null}' || CASE state
                    WHEN 'queued' THEN '{"state": "held", "reason": "mismatch"}'
                    WHEN 'sending' THEN '{"state": "unknown", "reason": "mismatch"}'
                    ELSE '{}' END::jsonb)::chargeonce.change
        FROM chargeonce.payments
        WHERE id = ANY (ids)
          AND (state IN ('held', 'queued', 'sending') OR (state = 'unknown' AND key_sent_at IS NOT NULL))
        ORDER BY id FOR NO KEY UPDATE))
$$;

CREATE FUNCTION chargeonce.stripe_id_bucket(hash integer) RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN (hash & 1023);

CREATE FUNCTION chargeonce.terms_hash(id text, customer_id text, amount bigint, currency text, split jsonb, caps text[]) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN hashtextextended(concat_ws('
'::text, id, customer_id, currency, split, caps), amount);

CREATE FUNCTION chargeonce.totals_json(by_currency json) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT json_build_object(
        'count', coalesce(sum(count), 0),
        'amounts', coalesce(json_object_agg(currency, amount ORDER BY currency)
                            FILTER (WHERE currency IS NOT NULL), '{}'),
        'counts', coalesce(json_object_agg(currency, count ORDER BY currency)
                           FILTER (WHERE currency IS NOT NULL), '{}'))
    FROM json_to_recordset(by_currency) r (currency text, count bigint, amount bigint)
$$;

CREATE FUNCTION chargeonce.trim_approval(payment text, has_new_method boolean) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    DELETE FROM chargeonce.approved a USING chargeonce.decisions d
    WHERE has_new_method AND a.id = payment AND d.id = a.decision AND d.role = session_user;
    UPDATE chargeonce.approved a SET caps = ARRAY(SELECT unnest(a.caps) INTERSECT SELECT unnest(p.waived))
    FROM chargeonce.payments p WHERE a.id = payment AND p.id = payment AND a.caps IS NOT NULL;
END $$;

CREATE FUNCTION chargeonce.unanswered_since() RETURNS TABLE(endpoint text, since_s bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT endpoint::text,
           extract(epoch FROM min(coalesce(first_sent_at, created_at)) - interval '5 minutes')::bigint
    FROM chargeonce.under_way() WHERE state <> 'processing' AND chargeonce.is_charge(endpoint) GROUP BY 1
$$;

CREATE FUNCTION chargeonce.unapproved_caps(id text, waived text[]) RETURNS SETOF text
    LANGUAGE sql STABLE
    AS $_$
    SELECT cap FROM unnest(waived) cap
    WHERE starts_with(cap, 'cap_')
      AND NOT EXISTS (SELECT FROM chargeonce.approved a WHERE a.id = $1 AND cap = ANY (a.caps))
$_$;

CREATE FUNCTION chargeonce.under_way() RETURNS SETOF chargeonce.operations
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM chargeonce.operations WHERE need IN ('resend', 'follow_up') AND due_at IS NOT NULL
    UNION ALL
    SELECT * FROM chargeonce.operations
    WHERE id = ANY (ARRAY(SELECT unnest(ids) FROM chargeonce.claims))
      AND due_at IS NULL AND state IN ('sending', 'unknown', 'processing')
$$;

CREATE FUNCTION chargeonce.update_rows(changes chargeonce.change[], is_repair boolean) RETURNS chargeonce.move[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    addresses tid[];
    moves chargeonce.move[];
BEGIN
    SELECT array_agg(address), array_agg((before, chargeonce.changed_row(before, columns))::chargeonce.move)
    INTO addresses, moves
    FROM unnest(changes) c,
         LATERAL (SELECT ctid, p FROM chargeonce.operations p WHERE id = c.id AND version = c.version
                  FOR NO KEY UPDATE SKIP LOCKED) locked (address, before)
    WHERE c.version > 0;
    IF moves IS NULL THEN
        RETURN '{}';
    END IF;

    PERFORM set_config('chargeonce.repair', is_repair::text, true);
    UPDATE chargeonce.operations p
    SET version = n.version, updated_at = n.updated_at, state = n.state, reason = n.reason,
        detail = n.detail, advice = n.advice, actor = n.actor, note = n.note,
        customer_id = n.customer_id, amount = n.amount, currency = n.currency, run_id = n.run_id,
        event_id = n.event_id, payment_method = n.payment_method, description = n.description,
        metadata = n.metadata, stripe_options = n.stripe_options,
        idempotency_key = n.idempotency_key, attempt = n.attempt, endpoint = n.endpoint,
        api_version = n.api_version, request = n.request, used_method = n.used_method,
        first_sent_at = n.first_sent_at, last_sent_at = n.last_sent_at, key_sent_at = n.key_sent_at,
        stripe_id = n.stripe_id, request_id = n.request_id,
        worker = n.worker, due_at = n.due_at, need = n.need, checks = n.checks,
        paused_at = n.paused_at, released_at = n.released_at, waived = n.waived,
        askers = n.askers, method_type = n.method_type, account_refusals = n.account_refusals
    FROM (SELECT address, (move).after.*
          FROM (SELECT unnest(addresses), unnest(moves)) locked (address, move)) n
    -- The two tables share their addresses. The expression keeps the planner off the key's index.
    WHERE p.ctid = n.address AND p.id || '' = n.id;
    PERFORM set_config('chargeonce.repair', 'false', true);
    RETURN moves;
END $$;

CREATE FUNCTION chargeonce.upheaval() RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT CASE WHEN stored.has_lost THEN 'lost'
                        WHEN stored.home IS DISTINCT FROM present.home THEN 'restored'
                        WHEN stored.timeline <> present.timeline THEN 'promoted' END
            FROM chargeonce.present_place() present LEFT JOIN chargeonce.place stored ON true);
END $$;

CREATE FUNCTION chargeonce.utc_day(at timestamp with time zone) RETURNS date
    LANGUAGE sql IMMUTABLE
    RETURN (('1970-01-01 00:00:00'::timestamp without time zone + (at - '1970-01-01 00:00:00+00'::timestamp with time zone)))::date;

CREATE FUNCTION chargeonce.utc_text(at timestamp with time zone) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')
$$;

CREATE FUNCTION chargeonce.wake_refunds() RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    due text[] := ARRAY(SELECT id FROM chargeonce.refunds WHERE wake_at <= now()
                        ORDER BY wake_at LIMIT 500 FOR NO KEY UPDATE SKIP LOCKED);
    round text[];
    changes chargeonce.change[];
BEGIN
    IF cardinality(due) = 0 OR NOT pg_try_advisory_xact_lock(hashtext('chargeonce.refunds')) THEN
        RETURN;
    END IF;
    -- Each has its own time, so the payment's other waiting refunds come too. Otherwise chance would
    -- decide which gets the money.
    due := due || ARRAY(
        SELECT id FROM chargeonce.refunds
        WHERE refund_of = ANY (ARRAY(SELECT refund_of FROM chargeonce.refunds WHERE id = ANY (due)))
          AND reason = 'awaits_payment' AND (id IN (SELECT unnest(due))) IS FALSE
        LIMIT 500 FOR NO KEY UPDATE SKIP LOCKED);
    -- A round has one refund of each payment, as each verdict counts on the earlier ones. The oldest
    -- goes first, and a refund of the rest last.
    FOR round IN
        SELECT array_agg(id)
        FROM (SELECT id, row_number() OVER (PARTITION BY refund_of
                                            ORDER BY asked = 0, created_at, id) AS rank
              FROM chargeonce.refunds WHERE id = ANY (due)) ranked
        GROUP BY rank ORDER BY rank
    LOOP
        WITH judged AS (
            UPDATE chargeonce.refunds r
            SET wake_at = CASE j.state WHEN 'held' THEN
                    now() + least(greatest((now() - r.created_at) / 10, '1 second'), '10 minutes') END,
                paid_id = CASE j.state WHEN 'queued' THEN j.paid_id ELSE r.paid_id END,
                paid_amount = CASE j.state WHEN 'queued' THEN j.paid_amount ELSE r.paid_amount END
            FROM unnest(round) given (id),
                 LATERAL (SELECT ctid, * FROM chargeonce.refunds WHERE id = given.id OFFSET 0) was,
                 chargeonce.judge_refund(was.refund_of, was.asked, 0, was.paid_id, was.paid_amount) j
            WHERE r.ctid = was.ctid
            RETURNING r.id, r.version, r.then_hold, j.*, r.currency AS stated,
                      (r.customer_id, r.currency, r.run_id) IS DISTINCT FROM
                          (j.customer_id, coalesce(j.currency, r.currency), j.run_id) AS learns_terms
        )
        SELECT array_agg((id, version, jsonb_build_object(
                   'state', CASE WHEN state = 'queued' AND then_hold IS NOT NULL THEN 'held' ELSE state END,
                   'reason', coalesce(reason, then_hold),
                   'amount', CASE state WHEN 'queued' THEN amount END,
                   'customer_id', customer_id, 'currency', coalesce(currency, stated), 'run_id', run_id)
                   -- A record need not state its currency. If it does, its amount is in no other.
                   || CASE WHEN stated <> currency
                           THEN '{"state": "rejected", "reason": "other_currency", "amount": null}'
                           ELSE '{}' END::jsonb)::chargeonce.change)
        INTO changes FROM judged WHERE state <> 'held' OR learns_terms;
        PERFORM chargeonce.write(changes);
    END LOOP;
END $$;

CREATE FUNCTION chargeonce.was_debit(id text, its_attempt integer) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(bool_or(state = 'processing' AND reason IS DISTINCT FROM 'requires_action')
                    AND bool_or(method_type = 'card') IS NOT TRUE, false)
    FROM (SELECT state, reason, method_type FROM chargeonce.history
          WHERE payment_id = was_debit.id AND attempt = its_attempt
          UNION ALL
          SELECT state, reason, method_type FROM chargeonce.payments p
          WHERE p.id = was_debit.id AND attempt = its_attempt) versions
$$;

CREATE FUNCTION chargeonce.write(changes chargeonce.change[], is_repair boolean DEFAULT false) RETURNS text[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    moves chargeonce.move[];
    written text[];
    holds chargeonce.change[];
BEGIN
    IF coalesce(cardinality(changes), 0) = 0 THEN
        RETURN '{}';
    END IF;
    moves := chargeonce.update_rows(changes, is_repair) || chargeonce.insert_rows(changes);
    written := ARRAY(SELECT (unnest(moves)).after.id);

    PERFORM chargeonce.keep_history(moves);
    PERFORM chargeonce.index_stripe_ids(moves);
    PERFORM chargeonce.note_cap_usage(moves);
    -- A refusal that is the account's leads straight on to a hold, and to nothing that a failure would.
    holds := CASE WHEN NOT is_repair THEN chargeonce.account_holds(moves) END;
    IF holds IS NOT NULL THEN
        moves := ARRAY(SELECT m FROM unnest(moves) m WHERE (after).id NOT IN (SELECT id FROM unnest(holds)));
    END IF;
    PERFORM chargeonce.note_superseded_intents(moves);
    PERFORM chargeonce.keep_schedule(moves, is_repair);
    PERFORM chargeonce.keep_cautions(moves);
    PERFORM chargeonce.trim_approval((after).id,
                                     (after).payment_method IS DISTINCT FROM (before).payment_method)
    FROM unnest(moves) WHERE (after).attempt > (before).attempt;
    PERFORM chargeonce.book_refunds(moves);
    PERFORM chargeonce.announce(moves);
    PERFORM chargeonce.write(chargeonce.refunds_that_follow(moves) || holds);
    RETURN written;
END $$;

CREATE FUNCTION chargeonce.write_all(changes refcursor, is_repair boolean DEFAULT false) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    change chargeonce.change;
    batch chargeonce.change[];
    written bigint := 0;
BEGIN
    LOOP
        batch := '{}';
        WHILE cardinality(batch) < 2000 LOOP
            FETCH changes INTO change;
            EXIT WHEN NOT found;
            batch := array_append(batch, change);
        END LOOP;
        EXIT WHEN cardinality(batch) = 0;
        written := written + cardinality(chargeonce.write(batch, is_repair));
    END LOOP;
    CLOSE changes;
    RETURN written;
END $$;

CREATE TABLE chargeonce.approved (
    decision bigint NOT NULL,
    amount bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    customer_id text NOT NULL COLLATE pg_catalog."C",
    currency text NOT NULL COLLATE pg_catalog."C",
    caps text[],
    split jsonb
);

CREATE MATERIALIZED VIEW chargeonce.built AS
 SELECT now() AS at,
    concat_ws(' '::text, pg_control_system.system_identifier, current_database()) AS site
   FROM pg_control_system() pg_control_system(pg_control_version, catalog_version_no, system_identifier, pg_control_last_modified)
  WITH NO DATA;

CREATE TABLE chargeonce.cap_usage (
    day date NOT NULL,
    cap text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL COLLATE pg_catalog."C",
    currency text NOT NULL COLLATE pg_catalog."C",
    amount bigint NOT NULL
)
WITH (fillfactor='45');
ALTER TABLE ONLY chargeonce.cap_usage ALTER COLUMN day SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.cap_usage ALTER COLUMN cap SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.cap_usage ALTER COLUMN subject SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.cap_usage ALTER COLUMN currency SET STATISTICS 10;
ALTER TABLE ONLY chargeonce.cap_usage ALTER COLUMN amount SET STATISTICS 10;

CREATE TABLE chargeonce.cap_changes (
    changes chargeonce.cap_usage[] NOT NULL,
    number bigint NOT NULL
);
ALTER TABLE ONLY chargeonce.cap_changes ALTER COLUMN changes SET STATISTICS 0;
ALTER TABLE ONLY chargeonce.cap_changes ALTER COLUMN changes SET STORAGE EXTERNAL;

ALTER TABLE chargeonce.cap_changes ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME chargeonce.cap_changes_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW chargeonce.cap_usage_scanned AS
 SELECT t.day,
    t.cap,
    t.subject,
    p.currency,
    (sum(p.amount))::bigint AS amount
   FROM chargeonce.operations p,
    LATERAL chargeonce.cap_totals(chargeonce.is_charge(p.endpoint), p.customer_id, p.run_id, chargeonce.utc_day(p.last_sent_at), chargeonce.utc_day(now())) t(day, cap, subject)
  WHERE (chargeonce.counts_toward_caps(p.state) AND (p.amount IS NOT NULL) AND (p.currency IS NOT NULL))
  GROUP BY t.day, t.cap, t.subject, p.currency;

CREATE TABLE chargeonce.declined_methods (
    failed_at timestamp with time zone NOT NULL,
    default_at timestamp with time zone,
    new_default_at timestamp with time zone,
    customer_id text NOT NULL COLLATE pg_catalog."C",
    method text NOT NULL COLLATE pg_catalog."C",
    ruling text,
    declines timestamp with time zone[] NOT NULL
);

CREATE VIEW chargeonce.cautions AS
 SELECT declined_methods.customer_id,
    declined_methods.method,
    declined_methods.ruling,
    chargeonce.count_recent(declined_methods.declines) AS declines,
    (NULL::text COLLATE "C") AS charge_id,
    NULL::bigint AS amount,
    (NULL::text COLLATE "C") AS currency,
    NULL::bigint AS noted_ms
   FROM chargeonce.declined_methods
UNION ALL
 SELECT unexplained_charges.customer_id,
    NULL::text AS method,
    NULL::text AS ruling,
    NULL::integer AS declines,
    unexplained_charges.stripe_id AS charge_id,
    amounts.owed AS amount,
    unexplained_charges.currency,
    (floor((EXTRACT(epoch FROM unexplained_charges.noted_at) * (1000)::numeric)))::bigint AS noted_ms
   FROM chargeonce.unexplained_charges,
    LATERAL ( VALUES (unexplained_charges.amount), (unexplained_charges.authorised)) amounts(owed)
  WHERE ((unexplained_charges.payment_id IS NULL) AND (unexplained_charges.noted_at IS NOT NULL) AND (amounts.owed IS NOT NULL) AND ( SELECT (EXISTS ( SELECT
                   FROM chargeonce.unexplained_charges unexplained_charges_1)) AS "exists"));

CREATE TABLE chargeonce.checkpoints (
    group_id text NOT NULL,
    topic text NOT NULL,
    partition integer NOT NULL,
    "position" bigint NOT NULL,
    hold_below bigint DEFAULT 0 NOT NULL,
    mark_kind smallint DEFAULT 0 NOT NULL,
    mark_offset bigint DEFAULT 0 NOT NULL,
    mark_hash bigint DEFAULT 0 NOT NULL,
    skipped_below bigint DEFAULT 0 NOT NULL,
    CONSTRAINT checkpoints_mark_kind_check CHECK (((mark_kind >= 0) AND (mark_kind <= 3)))
);

CREATE TABLE chargeonce.claims (
    worker bigint NOT NULL,
    number bigint NOT NULL,
    ids text[] NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE ONLY chargeonce.claims ALTER COLUMN ids SET STATISTICS 0;
ALTER TABLE ONLY chargeonce.claims ALTER COLUMN ids SET STORAGE EXTERNAL;

CREATE TABLE chargeonce.policy (
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL,
    set_at timestamp with time zone DEFAULT now() NOT NULL,
    set_by text NOT NULL
);

CREATE TABLE chargeonce.retries (
    due_at timestamp with time zone,
    new_default_at timestamp with time zone,
    tried_at timestamp with time zone,
    first_attempt integer NOT NULL,
    payment_id text NOT NULL COLLATE pg_catalog."C",
    customer_id text NOT NULL COLLATE pg_catalog."C",
    stage text NOT NULL,
    detail text,
    CONSTRAINT retries_stage_check CHECK ((stage = ANY (ARRAY['scheduled'::text, 'waiting_for_customer'::text, 'given_up'::text])))
);

CREATE VIEW chargeonce.collection AS
 SELECT p.id,
    p.run_id,
    p.currency,
    p.amount,
        CASE
            WHEN (p.state = 'succeeded'::chargeonce.state) THEN 'recovered'::text
            WHEN (p.state = 'canceled'::chargeonce.state) THEN 'closed'::text
            WHEN (p.state <> ALL (ARRAY['declined'::chargeonce.state, 'rejected'::chargeonce.state])) THEN 'retrying'::text
            WHEN (r.stage IS NOT NULL) THEN r.stage
            WHEN (chargeonce.is_collectable(p.state, p.reason) AND (NOT chargeonce.is_soft(p.reason, p.advice))) THEN 'waiting_for_customer'::text
            ELSE 'not_scheduled'::text
        END AS stage,
    r.due_at AS next_retry_at,
    r.detail
   FROM (chargeonce.payments p
     LEFT JOIN chargeonce.retries r ON (((r.payment_id = p.id) AND (p.state = ANY (ARRAY['declined'::chargeonce.state, 'rejected'::chargeonce.state])) AND (EXISTS ( SELECT
           FROM chargeonce.policy
          WHERE (policy.key = 'retry-after'::text))))))
  WHERE ((p.state = ANY (ARRAY['declined'::chargeonce.state, 'rejected'::chargeonce.state])) OR chargeonce.is_retry(p.attempt, p.account_refusals) OR chargeonce.is_closed(p.state, p.reason));

ALTER TABLE chargeonce.dead_letters ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME chargeonce.dead_letters_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE chargeonce.decided (
    decision bigint NOT NULL,
    count bigint NOT NULL,
    amount numeric,
    currency text COLLATE pg_catalog."C",
    ids text[],
    part bigint NOT NULL
);

ALTER TABLE chargeonce.decided ALTER COLUMN part ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME chargeonce.decided_part_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE chargeonce.decisions (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    subject text,
    payments bigint,
    note text,
    role text,
    accepted text[],
    digest text
);

ALTER TABLE chargeonce.decisions ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME chargeonce.decisions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE chargeonce.decline_subjects (
    reason text NOT NULL,
    subject text NOT NULL
);

CREATE TABLE chargeonce.expected_payments (
    amount bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    run_id text NOT NULL COLLATE pg_catalog."C",
    customer_id text NOT NULL COLLATE pg_catalog."C",
    currency text NOT NULL COLLATE pg_catalog."C",
    sent_at timestamp with time zone DEFAULT now() NOT NULL,
    split jsonb
);

CREATE TABLE chargeonce.facts (
    only_row boolean DEFAULT true NOT NULL,
    version bigint NOT NULL,
    CONSTRAINT facts_only_row_check CHECK (only_row)
);

CREATE VIEW chargeonce.failed_refunds AS
 SELECT r.refund_id,
    r.refund_of,
    r.run_id,
    r.state,
    r.reason,
    refund_amount.stands_for AS amount,
    r.currency,
    l.lacking,
    (((r.reason = ANY (ARRAY['charge_disputed'::text, 'charge_for_pending_refund_disputed'::text])) IS TRUE) AND (NOT (EXISTS ( SELECT
           FROM chargeonce.reversals
          WHERE ((reversals.payment_id = r.refund_of) AND (reversals.kind <> 'refund'::text)))))) AS awaits_dispute
   FROM (chargeonce.refunds r
     LEFT JOIN LATERAL ( SELECT payments.stripe_id,
            payments.amount
           FROM chargeonce.payments
          WHERE (payments.id = r.refund_of)
         OFFSET 0) p ON (true)),
    LATERAL chargeonce.refund_amount(r.*) refund_amount(stands_for),
    LATERAL ( SELECT COALESCE(r.paid_id, p.stripe_id) AS "coalesce",
            COALESCE(r.paid_amount, p.amount) AS "coalesce") paid(id, amount),
    LATERAL chargeonce.given_back(r.refund_of, paid.id, paid.amount, r.of_second_charge) back(refunded, disputed, elsewhere, reserved, are_in_doubt, remains),
    LATERAL chargeonce.owed_of(r.id, r.refund_of, paid.id, paid.amount, r.of_second_charge, true) owed_of(total, own, failed_later, is_owed, any_is_open),
    LATERAL ( SELECT (LEAST((owed_of.own)::numeric, ((LEAST(owed_of.total, (back.remains)::numeric) - (back.disputed)::numeric) - owed_of.failed_later)))::bigint AS "least") l(lacking)
  WHERE (r.has_failed AND owed_of.is_owed AND ((l.lacking > 0) IS NOT FALSE));

CREATE TABLE chargeonce.fee_reader (
    only_row boolean DEFAULT true NOT NULL,
    read_from timestamp with time zone,
    payouts_from timestamp with time zone,
    pass_began_at timestamp with time zone DEFAULT now() NOT NULL,
    listing text,
    listed_after text,
    step bigint DEFAULT 0 NOT NULL,
    failed_at timestamp with time zone,
    refused text,
    covers_from timestamp with time zone,
    read_until timestamp with time zone,
    must_survey boolean DEFAULT true NOT NULL,
    CONSTRAINT fee_reader_listing_check CHECK ((listing = ANY (ARRAY['balance_transactions'::text, 'payouts'::text]))),
    CONSTRAINT fee_reader_only_row_check CHECK (only_row)
);

CREATE TABLE chargeonce.follower (
    only_row boolean DEFAULT true NOT NULL,
    booked_until timestamp with time zone,
    settled_until timestamp with time zone NOT NULL,
    pass_began_at timestamp with time zone,
    pass_from timestamp with time zone,
    pass_after text,
    pass_pages integer DEFAULT 0 NOT NULL,
    pass_must_meet timestamp with time zone,
    newest_at timestamp with time zone,
    active_at timestamp with time zone DEFAULT now() NOT NULL,
    tried_at timestamp with time zone,
    succeeded_at timestamp with time zone,
    failure text,
    key_is_refused boolean DEFAULT false NOT NULL,
    gap_from timestamp with time zone,
    gap_until timestamp with time zone,
    CONSTRAINT follower_only_row_check CHECK (only_row)
);

CREATE TABLE chargeonce.forgetter (
    only_row boolean DEFAULT true NOT NULL,
    after_id text COLLATE pg_catalog."C",
    ended_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    CONSTRAINT forgetter_only_row_check CHECK (only_row)
);

CREATE TABLE chargeonce.forgotten (
    customer_id text NOT NULL COLLATE pg_catalog."C",
    waiting text[] NOT NULL
);

CREATE TABLE chargeonce.former_workers (
    id bigint NOT NULL,
    beats bigint NOT NULL,
    seen_at timestamp with time zone NOT NULL
);

CREATE TABLE chargeonce.history (
    payment_id text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    at timestamp with time zone NOT NULL,
    state chargeonce.state NOT NULL,
    attempt integer NOT NULL,
    endpoint text,
    stripe_id text,
    request_id text,
    reason text,
    detail text,
    actor text,
    note text,
    used_method text,
    advice text,
    method_type text
);

CREATE TABLE chargeonce.jobs (
    name text NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    holder text,
    held_until timestamp with time zone,
    failure text,
    failing_since timestamp with time zone,
    mark text,
    marked_at timestamp with time zone
);

CREATE VIEW chargeonce.known_runs AS
 WITH RECURSIVE runs(run_id, created_at) AS (
        ( SELECT payments.run_id,
            payments.created_at
           FROM chargeonce.payments
          WHERE (payments.run_id IS NOT NULL)
          ORDER BY payments.run_id
         LIMIT 1)
        UNION ALL
         SELECT later.run_id,
            later.created_at
           FROM runs runs_1,
            LATERAL ( SELECT payments.run_id,
                    payments.created_at
                   FROM chargeonce.payments
                  WHERE (payments.run_id > runs_1.run_id)
                  ORDER BY payments.run_id
                 LIMIT 1) later
        )
 SELECT runs.run_id,
    runs.created_at
   FROM runs;

CREATE TABLE chargeonce.pauses (
    cause text NOT NULL,
    detail text NOT NULL,
    paused_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE chargeonce.place (
    only_row boolean DEFAULT true NOT NULL,
    home text NOT NULL,
    timeline bigint,
    server_started_at timestamp with time zone,
    arrived_at timestamp with time zone DEFAULT now() NOT NULL,
    site text DEFAULT concat_ws(' '::text, (pg_control_system()).system_identifier, current_database()) NOT NULL,
    left_at timestamp with time zone,
    noticed_at timestamp with time zone DEFAULT now() NOT NULL,
    noticed_in text,
    has_lost boolean DEFAULT false NOT NULL,
    lost_after timestamp with time zone,
    lost_before timestamp with time zone,
    recovered_at timestamp with time zone,
    unproven_payments_before timestamp with time zone,
    unproven_refunds_before timestamp with time zone,
    newest_at_stripe_s bigint,
    CONSTRAINT place_only_row_check CHECK (only_row)
);

CREATE TABLE chargeonce.results (
    number bigint NOT NULL,
    key text NOT NULL,
    event json NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000');

CREATE VIEW chargeonce.standing_pauses AS
 SELECT pauses.cause,
    pauses.detail,
    pauses.paused_at
   FROM chargeonce.pauses
UNION ALL
 SELECT 'ledger_behind'::text AS cause,
    (
        CASE upheaval.upheaval
            WHEN 'promoted'::text THEN 'PostgreSQL has failed over or gone back to a backup'::text
            ELSE 'this is a restored or moved copy of the ledger'::text
        END || ', so it may lack the newest sends and decisions. Run `chargeonce reconcile --adopt` and then `chargeonce resume --reread`. If you know that it lacks nothing, as after a planned move, run `chargeonce resume --moved`'::text) AS detail,
    COALESCE(( SELECT place.noticed_at
           FROM chargeonce.place
          WHERE (place.noticed_in IS NOT NULL)), now()) AS paused_at
   FROM chargeonce.upheaval() upheaval(upheaval)
  WHERE ((upheaval.upheaval IS NOT NULL) AND (NOT (EXISTS ( SELECT
           FROM chargeonce.pauses
          WHERE (pauses.cause = 'ledger_behind'::text)))));

CREATE TABLE chargeonce.stripe_events (
    happened_at timestamp with time zone NOT NULL,
    noted_at timestamp with time zone DEFAULT now() NOT NULL,
    object_created_s bigint NOT NULL,
    refunded bigint NOT NULL,
    subject smallint NOT NULL,
    is_done boolean DEFAULT false NOT NULL,
    event_id text NOT NULL COLLATE pg_catalog."C",
    object_id text NOT NULL COLLATE pg_catalog."C",
    intent_id text COLLATE pg_catalog."C",
    charge_id text COLLATE pg_catalog."C",
    customer_id text COLLATE pg_catalog."C"
);

CREATE TABLE chargeonce.workers (
    id bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * (1000000)::numeric))::bigint NOT NULL,
    name text NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL,
    lag bigint,
    facts_version bigint DEFAULT 0 NOT NULL,
    beats bigint DEFAULT 0 NOT NULL,
    rate_waits boolean[],
    rate_used double precision[],
    rate_shares double precision[],
    settings jsonb,
    trouble text,
    trouble_detail text,
    trouble_since timestamp with time zone,
    lag_since timestamp with time zone,
    latency_ms integer,
    kafka_group text,
    topics text[],
    conditions text[]
);

CREATE VIEW chargeonce.lapses AS
 WITH events AS (
         SELECT follower.only_row,
            follower.booked_until,
            follower.settled_until,
            follower.pass_began_at,
            follower.pass_from,
            follower.pass_after,
            follower.pass_pages,
            follower.pass_must_meet,
            follower.newest_at,
            follower.active_at,
            follower.tried_at,
            follower.succeeded_at,
            follower.failure,
            follower.key_is_refused,
            follower.gap_from,
            follower.gap_until,
            COALESCE(follower.succeeded_at, (follower.settled_until + '01:00:00'::interval)) AS whole_at,
            ( SELECT min(stripe_events.noted_at) AS min
                   FROM chargeonce.stripe_events
                  WHERE (NOT stripe_events.is_done)) AS unread_since
           FROM chargeonce.follower
        ), running AS (
         SELECT min(workers.started_at) AS since
           FROM chargeonce.workers
          WHERE ((workers.beats > 0) AND (workers.seen_at > (now() - '00:01:00'::interval)) AND (NOT (EXISTS ( SELECT
                   FROM chargeonce.standing_pauses
                  WHERE (standing_pauses.cause = 'ledger_behind'::text)))))
        )
 SELECT 'events_gap'::text AS cause,
    events.gap_from AS since,
    true AS needs_person,
    (
        CASE
            WHEN (events.gap_from = events.gap_until) THEN 'Payments were imported or recorded as paid without their earlier refunds and disputes, so those'::text
            ELSE format('Stripe''s events from %s to %s were gone before they were read, so refunds and disputes'::text, "left"(chargeonce.utc_text(events.gap_from), 10), "left"(chargeonce.utc_text(events.gap_until), 10))
        END || ' may be missing. `chargeonce reconcile --record` finds them.'::text) AS text
   FROM events
  WHERE (events.gap_from IS NOT NULL)
UNION ALL
( SELECT ways.cause,
    ways.since,
    true AS needs_person,
    format('%s, so refunds and disputes may be missing. %s'::text, ways.what, ways.cure) AS text
   FROM events,
    LATERAL ( VALUES (1,'events_refused'::text,events.whole_at,events.key_is_refused,('The key may not read Stripe''s events or what they name'::text || COALESCE(((' ('::text || events.failure) || ')'::text), ''::text)),'Give it the permissions that `doctor` names, and run `chargeonce sync`.'::text), (2,'events_failing'::text,events.whole_at,((events.failure IS NOT NULL) AND ((events.unread_since IS NOT NULL) OR (events.whole_at < (now() - '01:00:00'::interval)))),format('Reading Stripe''s events fails (%s)'::text, events.failure),'Cure that, and run `chargeonce sync`.'::text), (3,'events_unread'::text,events.unread_since,(events.unread_since < (now() - '00:15:00'::interval)),'Stripe has told of changes that are not booked yet'::text,'Run `chargeonce sync`.'::text), (4,'events_stale'::text,COALESCE(events.booked_until, events.whole_at),
                CASE
                    WHEN (COALESCE(events.booked_until, events.settled_until) < (now() - '2 days'::interval)) THEN (EXISTS ( SELECT
                       FROM chargeonce.payments
                      WHERE (payments.state = ANY (ARRAY['processing'::chargeonce.state, 'succeeded'::chargeonce.state]))))
                    ELSE NULL::boolean
                END,'Stripe''s events have not been read for over two days'::text,'Run `chargeonce sync`.'::text)) ways(rank, cause, since, applies, what, cure)
  WHERE ways.applies
  ORDER BY ways.rank
 LIMIT 1)
UNION ALL
 SELECT 'job_failing'::text AS cause,
    COALESCE(jobs.failing_since, jobs.due_at) AS since,
    true AS needs_person,
    format('The background job `%s` %s. Cure that, and run `chargeonce sync`.'::text, jobs.name, COALESCE((('keeps failing ('::text || jobs.failure) || ')'::text), 'does not finish; the workers'' log says why'::text)) AS text
   FROM chargeonce.jobs,
    running
  WHERE ((jobs.name <> ALL (ARRAY['events'::text, 'fees'::text])) AND ((jobs.failing_since < (now() - '00:05:00'::interval)) OR ((jobs.due_at < (now() - '00:15:00'::interval)) AND (running.since < (now() - '00:15:00'::interval)))))
UNION ALL
 SELECT 'results_unpublished'::text AS cause,
    oldest.at AS since,
    true AS needs_person,
    'Results wait to be published, so your application has not heard of them. They need a worker with --results-topic; its log says why they fail.'::text AS text
   FROM ( SELECT ((results.event ->> 'at'::text))::timestamp with time zone AS timestamptz
           FROM chargeonce.results
          ORDER BY results.number
         LIMIT 1) oldest(at),
    running
  WHERE ((oldest.at < (now() - '2 days'::interval)) OR ((oldest.at < (now() - '00:15:00'::interval)) AND (running.since < (now() - '00:15:00'::interval))))
UNION ALL
 SELECT 'fees_unread'::text AS cause,
    fee_reader.failed_at AS since,
    false AS needs_person,
        CASE
            WHEN (fee_reader.refused = 'payouts'::text) THEN 'Payouts are not known: the Stripe key may not read them.'::text
            WHEN (fee_reader.refused IS NOT NULL) THEN 'Fees are not known: the Stripe key may not read balance transactions and their sources.'::text
            ELSE 'The latest reading of fees and payouts has failed; `chargeonce sync` says why.'::text
        END AS text
   FROM chargeonce.fee_reader
  WHERE ((fee_reader.refused IS NOT NULL) OR (fee_reader.failed_at IS NOT NULL));

CREATE TABLE chargeonce.last_latency (
    latency_ms integer,
    only_row boolean DEFAULT true NOT NULL,
    CONSTRAINT last_latency_only_row_check CHECK (only_row)
);

CREATE TABLE chargeonce.ledger (
    only_row boolean DEFAULT true NOT NULL,
    name text NOT NULL,
    id_scope text NOT NULL,
    stripe_account text,
    stripe_live boolean,
    has_imports boolean DEFAULT false NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    writes_results boolean DEFAULT false NOT NULL,
    counts_caps boolean DEFAULT false NOT NULL,
    schema_hash text,
    stripe_context text,
    CONSTRAINT ledger_only_row_check CHECK (only_row)
);

CREATE TABLE chargeonce.lines (
    customer_id text NOT NULL COLLATE pg_catalog."C",
    worker bigint NOT NULL,
    served_at timestamp with time zone DEFAULT now() NOT NULL
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0');

CREATE VIEW chargeonce.loss AS
 SELECT cause.cause,
    pause.paused_at,
    pause.detail,
    place.recovered_at,
        CASE
            WHEN (cause.cause = ANY (ARRAY['restored'::text, 'promoted'::text])) THEN chargeonce.kept_until()
            WHEN (cause.cause IS NOT NULL) THEN place.left_at
            ELSE place.lost_after
        END AS lost_after,
        CASE
            WHEN (cause.cause IS NULL) THEN place.lost_before
            ELSE NULL::timestamp with time zone
        END AS lost_before,
    ((cause.cause = ANY (ARRAY['restored'::text, 'promoted'::text])) AND (NOT (EXISTS ( SELECT
           FROM chargeonce.pauses p
          WHERE (p.cause = 'ledger_behind'::text))))) AS may_have_moved
   FROM ((chargeonce.upheaval() upheaval(upheaval)
     LEFT JOIN chargeonce.place ON (true))
     LEFT JOIN ( SELECT standing_pauses.paused_at,
            standing_pauses.detail
           FROM chargeonce.standing_pauses
          WHERE (standing_pauses.cause = 'ledger_behind'::text)) pause ON (true)),
    LATERAL COALESCE(upheaval.upheaval,
        CASE
            WHEN (pause.paused_at > COALESCE(place.recovered_at, '-infinity'::timestamp with time zone)) THEN 'witness'::text
            ELSE NULL::text
        END) cause(cause);

CREATE VIEW chargeonce.losses AS
 SELECT p.id,
    r.stripe_id,
    r.amount,
    r.currency,
    r.closed_as
   FROM (chargeonce.reversals r
     JOIN chargeonce.payments p ON (((p.id = r.payment_id) AND (p.stripe_id = r.paid_id))))
  WHERE ((p.state = 'succeeded'::chargeonce.state) AND (r.kind <> 'refund'::text) AND r.takes_money AND (r.status = ANY (ARRAY['lost'::text, 'prevented'::text])));

CREATE TABLE chargeonce.method_holds (
    due_at timestamp with time zone,
    payment_id text NOT NULL COLLATE pg_catalog."C",
    customer_id text NOT NULL COLLATE pg_catalog."C",
    method text COLLATE pg_catalog."C"
);

CREATE TABLE chargeonce.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE chargeonce.mismatches (
    payment_id text NOT NULL COLLATE pg_catalog."C",
    stripe_id text NOT NULL COLLATE pg_catalog."C",
    detail text NOT NULL,
    found_at timestamp with time zone DEFAULT now() NOT NULL,
    closed_at timestamp with time zone
);

CREATE TABLE chargeonce.moves (
    from_state chargeonce.state NOT NULL,
    to_state chargeonce.state NOT NULL,
    of_refund boolean NOT NULL
);

CREATE VIEW chargeonce.reversed AS
 SELECT movements.payment_id,
    movements.paid_id,
    (COALESCE((- sum(movements.amount) FILTER (WHERE (movements.kind = ANY (ARRAY['refund'::text, 'failed_refund'::text])))), (0)::numeric))::bigint AS refunded,
    (COALESCE((- sum(movements.amount) FILTER (WHERE (movements.kind = ANY (ARRAY['dispute'::text, 'return'::text, 'won_back'::text])))), (0)::numeric))::bigint AS disputed
   FROM chargeonce.movements
  WHERE movements.is_booked
  GROUP BY movements.payment_id, movements.paid_id;

CREATE VIEW chargeonce.net_amounts AS
 SELECT p.id,
    p.run_id,
    p.currency,
    COALESCE(r.refunded, (0)::bigint) AS refunded,
    COALESCE(r.disputed, (0)::bigint) AS disputed,
    chargeonce.net_of(p.state, p.amount, r.refunded, r.disputed) AS net
   FROM (chargeonce.payments p
     LEFT JOIN chargeonce.reversed r ON ((((r.payment_id = p.id) AND (r.paid_id = p.stripe_id)) AND (p.state = 'succeeded'::chargeonce.state))));

CREATE VIEW chargeonce.overdrawn_payments AS
 SELECT p.id,
    p.run_id,
    p.currency,
    net.net,
    (EXISTS ( SELECT
           FROM chargeonce.decisions d
          WHERE ((d.subject = p.id) AND starts_with(d.action, 'close '::text) AND (d.payments > 0) AND (d.at > ( SELECT max(reversals.updated_at) AS max
                   FROM chargeonce.reversals
                  WHERE (reversals.payment_id = p.id)))))) AS is_closed
   FROM ( SELECT DISTINCT reversals.payment_id
           FROM chargeonce.reversals
          WHERE (reversals.takes_money AND (reversals.kind <> 'refund'::text))) taken,
    LATERAL ( SELECT reversed.payment_id,
            reversed.paid_id,
            reversed.refunded,
            reversed.disputed
           FROM chargeonce.reversed
          WHERE (reversed.payment_id = taken.payment_id)
         OFFSET 0) r,
    LATERAL ( SELECT payments.amount,
            payments.worker,
            payments.created_at,
            payments.updated_at,
            payments.first_sent_at,
            payments.last_sent_at,
            payments.key_sent_at,
            payments.due_at,
            payments.released_at,
            payments.state,
            payments.version,
            payments.attempt,
            payments.checks,
            payments.id,
            payments.customer_id,
            payments.currency,
            payments.run_id,
            payments.event_id,
            payments.payment_method,
            payments.description,
            payments.metadata,
            payments.idempotency_key,
            payments.endpoint,
            payments.api_version,
            payments.request,
            payments.stripe_id,
            payments.request_id,
            payments.reason,
            payments.detail,
            payments.waived,
            payments.actor,
            payments.note,
            payments.used_method,
            payments.advice,
            payments.need,
            payments.stripe_options,
            payments.paused_at,
            payments.askers,
            payments.method_type,
            payments.account_refusals
           FROM chargeonce.payments
          WHERE ((payments.id = r.payment_id) AND (r.refunded > 0))
         OFFSET 0) p,
    LATERAL chargeonce.net_of(p.state, p.amount, r.refunded, r.disputed) net(net)
  WHERE ((r.disputed > 0) AND (p.stripe_id = r.paid_id) AND (net.net < 0));

CREATE TABLE chargeonce.renewed_methods (
    renewed_at timestamp with time zone NOT NULL,
    customer_id text NOT NULL COLLATE pg_catalog."C",
    method text NOT NULL COLLATE pg_catalog."C"
);

ALTER TABLE chargeonce.results ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME chargeonce.results_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE chargeonce.run_expectations (
    run_id text NOT NULL COLLATE pg_catalog."C",
    currency text NOT NULL COLLATE pg_catalog."C",
    count bigint NOT NULL,
    amount bigint NOT NULL,
    stated boolean DEFAULT false NOT NULL
);

CREATE TABLE chargeonce.run_senders (
    run_id text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL,
    sent_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE chargeonce.run_states (
    run_id text NOT NULL COLLATE pg_catalog."C",
    changed_at timestamp with time zone DEFAULT now() NOT NULL,
    state chargeonce.run_state NOT NULL
);

CREATE TABLE chargeonce.soft_declines (
    reason text NOT NULL,
    advice text NOT NULL
);

CREATE TABLE chargeonce.stripe_ids (
    bucket integer NOT NULL,
    hashes integer[] NOT NULL,
    payment_ids text[] NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='50000');
ALTER TABLE ONLY chargeonce.stripe_ids ALTER COLUMN hashes SET STATISTICS 0;
ALTER TABLE ONLY chargeonce.stripe_ids ALTER COLUMN hashes SET STORAGE EXTERNAL;
ALTER TABLE ONLY chargeonce.stripe_ids ALTER COLUMN payment_ids SET STATISTICS 0;
ALTER TABLE ONLY chargeonce.stripe_ids ALTER COLUMN payment_ids SET STORAGE EXTERNAL;

ALTER TABLE chargeonce.stripe_ids ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME chargeonce.stripe_ids_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE chargeonce.superseded_intents (
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    stripe_id text NOT NULL COLLATE pg_catalog."C",
    payment_id text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE chargeonce.tallies (
    name text NOT NULL,
    count bigint NOT NULL
);

CREATE TABLE chargeonce.unproven (
    id text NOT NULL COLLATE pg_catalog."C",
    published_at timestamp with time zone NOT NULL
);

ALTER TABLE ONLY chargeonce.refunds ALTER COLUMN created_at SET DEFAULT now();

ALTER TABLE ONLY chargeonce.refunds ALTER COLUMN updated_at SET DEFAULT now();

ALTER TABLE ONLY chargeonce.refunds ALTER COLUMN version SET DEFAULT 1;

ALTER TABLE ONLY chargeonce.refunds ALTER COLUMN attempt SET DEFAULT 1;

ALTER TABLE ONLY chargeonce.refunds ALTER COLUMN checks SET DEFAULT 0;

ALTER TABLE ONLY chargeonce.refunds ALTER COLUMN endpoint SET DEFAULT 'refunds'::text;

ALTER TABLE ONLY chargeonce.approved
    ADD CONSTRAINT approved_pkey PRIMARY KEY (id);

ALTER TABLE ONLY chargeonce.balance_transactions
    ADD CONSTRAINT balance_transactions_pkey PRIMARY KEY (paid_id, id);

ALTER TABLE ONLY chargeonce.cap_changes
    ADD CONSTRAINT cap_changes_pkey PRIMARY KEY (number);

ALTER TABLE ONLY chargeonce.cap_usage
    ADD CONSTRAINT cap_usage_pkey PRIMARY KEY (day, subject, cap, currency);

ALTER TABLE ONLY chargeonce.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (group_id, topic, partition);

ALTER TABLE ONLY chargeonce.claims
    ADD CONSTRAINT claims_pkey PRIMARY KEY (worker, number);

ALTER TABLE ONLY chargeonce.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (id);

ALTER TABLE ONLY chargeonce.dead_letters
    ADD CONSTRAINT dead_letters_topic_partition_offset_digest_key UNIQUE (topic, partition, "offset", digest);

ALTER TABLE ONLY chargeonce.decided
    ADD CONSTRAINT decided_pkey PRIMARY KEY (decision, part);

ALTER TABLE ONLY chargeonce.decisions
    ADD CONSTRAINT decisions_pkey PRIMARY KEY (id);

ALTER TABLE ONLY chargeonce.decline_subjects
    ADD CONSTRAINT decline_subjects_pkey PRIMARY KEY (reason);

ALTER TABLE ONLY chargeonce.declined_methods
    ADD CONSTRAINT declined_methods_pkey PRIMARY KEY (customer_id, method);

ALTER TABLE ONLY chargeonce.expected_payments
    ADD CONSTRAINT expected_payments_pkey PRIMARY KEY (id, run_id);

ALTER TABLE ONLY chargeonce.facts
    ADD CONSTRAINT facts_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY chargeonce.fee_reader
    ADD CONSTRAINT fee_reader_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY chargeonce.follower
    ADD CONSTRAINT follower_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY chargeonce.forgetter
    ADD CONSTRAINT forgetter_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY chargeonce.forgotten
    ADD CONSTRAINT forgotten_pkey PRIMARY KEY (customer_id);

ALTER TABLE ONLY chargeonce.former_workers
    ADD CONSTRAINT former_workers_pkey PRIMARY KEY (id);

ALTER TABLE ONLY chargeonce.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (payment_id, version);

ALTER TABLE chargeonce.payments
    ADD CONSTRAINT is_no_refund CHECK ((NOT starts_with(id, 'refund:'::text))) NOT VALID;

ALTER TABLE ONLY chargeonce.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (name);

ALTER TABLE ONLY chargeonce.last_latency
    ADD CONSTRAINT last_latency_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY chargeonce.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY chargeonce.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY (customer_id);

ALTER TABLE ONLY chargeonce.method_holds
    ADD CONSTRAINT method_holds_pkey PRIMARY KEY (payment_id);

ALTER TABLE ONLY chargeonce.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);

ALTER TABLE ONLY chargeonce.mismatches
    ADD CONSTRAINT mismatches_pkey PRIMARY KEY (payment_id, stripe_id);

ALTER TABLE ONLY chargeonce.moves
    ADD CONSTRAINT moves_pkey PRIMARY KEY (of_refund, from_state, to_state);

ALTER TABLE ONLY chargeonce.operations
    ADD CONSTRAINT operations_pkey PRIMARY KEY (id);

ALTER TABLE ONLY chargeonce.pauses
    ADD CONSTRAINT pauses_pkey PRIMARY KEY (cause);

ALTER TABLE ONLY chargeonce.payments
    ADD CONSTRAINT payments_pkey PRIMARY KEY (id);

ALTER TABLE ONLY chargeonce.payouts
    ADD CONSTRAINT payouts_pkey PRIMARY KEY (id);

ALTER TABLE ONLY chargeonce.place
    ADD CONSTRAINT place_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY chargeonce.policy
    ADD CONSTRAINT policy_pkey PRIMARY KEY (key);

ALTER TABLE ONLY chargeonce.refunds
    ADD CONSTRAINT refunds_pkey PRIMARY KEY (id);

ALTER TABLE ONLY chargeonce.renewed_methods
    ADD CONSTRAINT renewed_methods_pkey PRIMARY KEY (customer_id, method);

ALTER TABLE ONLY chargeonce.results
    ADD CONSTRAINT results_pkey PRIMARY KEY (number);

ALTER TABLE ONLY chargeonce.retries
    ADD CONSTRAINT retries_pkey PRIMARY KEY (payment_id);

ALTER TABLE ONLY chargeonce.reversals
    ADD CONSTRAINT reversals_pkey PRIMARY KEY (stripe_id);

ALTER TABLE ONLY chargeonce.run_expectations
    ADD CONSTRAINT run_expectations_pkey PRIMARY KEY (run_id, currency);

ALTER TABLE ONLY chargeonce.run_senders
    ADD CONSTRAINT run_senders_pkey PRIMARY KEY (run_id, role);

ALTER TABLE ONLY chargeonce.run_states
    ADD CONSTRAINT run_states_pkey PRIMARY KEY (run_id);

ALTER TABLE ONLY chargeonce.soft_declines
    ADD CONSTRAINT soft_declines_pkey PRIMARY KEY (reason, advice);

ALTER TABLE ONLY chargeonce.stripe_events
    ADD CONSTRAINT stripe_events_pkey PRIMARY KEY (event_id);

ALTER TABLE ONLY chargeonce.stripe_ids
    ADD CONSTRAINT stripe_ids_pkey PRIMARY KEY (bucket, number);

ALTER TABLE ONLY chargeonce.superseded_intents
    ADD CONSTRAINT superseded_intents_pkey PRIMARY KEY (stripe_id);

ALTER TABLE ONLY chargeonce.tallies
    ADD CONSTRAINT tallies_pkey PRIMARY KEY (name);

ALTER TABLE ONLY chargeonce.unexplained_charges
    ADD CONSTRAINT unexplained_charges_pkey PRIMARY KEY (stripe_id);

ALTER TABLE ONLY chargeonce.unproven
    ADD CONSTRAINT unproven_pkey PRIMARY KEY (id);

ALTER TABLE ONLY chargeonce.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);

CREATE INDEX balance_at ON chargeonce.balance_transactions USING brin (at);

CREATE INDEX balance_followed ON chargeonce.balance_transactions USING btree (source_id) WHERE (follows IS NOT NULL);

CREATE INDEX balance_followers ON chargeonce.balance_transactions USING btree (follows) WHERE (follows <> ''::text);

CREATE INDEX balance_payment ON chargeonce.balance_transactions USING btree (payment_id) WHERE (payment_id IS NOT NULL);

CREATE INDEX balance_payout ON chargeonce.balance_transactions USING btree (payout_id) WHERE (payout_id IS NOT NULL);

CREATE INDEX dead_letters_erased ON chargeonce.dead_letters USING btree (digest) WHERE is_erased;

CREATE INDEX dead_letters_open ON chargeonce.dead_letters USING btree (id) WHERE (closed_at IS NULL);

CREATE INDEX declined_methods_passing ON chargeonce.declined_methods USING btree (failed_at) WHERE (ruling IS NULL);

CREATE INDEX expected_payments_run ON chargeonce.expected_payments USING btree (run_id);

CREATE INDEX expected_payments_unusual_id ON chargeonce.expected_payments USING btree (regexp_replace(id, '[^!-~]'::text, ''::text, 'g'::text), customer_id) WHERE (id ~ '[^ -~]|^ | $|[|] '::text);

CREATE INDEX forgotten_waiting ON chargeonce.forgotten USING btree (customer_id) WHERE (waiting <> '{}'::text[]);

CREATE INDEX method_holds_customer ON chargeonce.method_holds USING btree (customer_id);

CREATE INDEX method_holds_due ON chargeonce.method_holds USING btree (due_at) WHERE (due_at IS NOT NULL);

CREATE INDEX mismatches_open ON chargeonce.mismatches USING btree (payment_id) WHERE (closed_at IS NULL);

CREATE INDEX operations_customer_id_due_at_idx ON chargeonce.operations USING btree (customer_id, due_at) WHERE (need = 'parked'::chargeonce.need);

CREATE INDEX operations_need_due_at_idx ON chargeonce.operations USING btree (need, due_at) WHERE (due_at IS NOT NULL);

CREATE INDEX operations_run_id_idx ON chargeonce.operations USING btree (run_id) WHERE (run_id IS NOT NULL);

CREATE INDEX payments_customer ON chargeonce.payments USING brin (hashtext(customer_id) int4_bloom_ops (n_distinct_per_range='600', false_positive_rate='0.001')) WITH (pages_per_range='32');
ALTER INDEX chargeonce.payments_customer ALTER COLUMN 1 SET STATISTICS 1;

CREATE INDEX payments_due ON chargeonce.payments USING btree (need, due_at) WHERE (due_at IS NOT NULL);

CREATE INDEX payments_parked ON chargeonce.payments USING btree (customer_id, due_at) WHERE (need = 'parked'::chargeonce.need);

CREATE INDEX payments_run ON chargeonce.payments USING btree (run_id) WHERE (run_id IS NOT NULL);

CREATE INDEX payments_unusual_id ON chargeonce.payments USING btree (regexp_replace(id, '[^!-~]'::text, ''::text, 'g'::text), customer_id) WHERE (id ~ '[^ -~]|^ | $|[|] '::text);
ALTER INDEX chargeonce.payments_unusual_id ALTER COLUMN 1 SET STATISTICS 10;

CREATE INDEX refunds_due ON chargeonce.refunds USING btree (need, due_at) WHERE (due_at IS NOT NULL);

CREATE INDEX refunds_failed ON chargeonce.refunds USING btree (run_id) WHERE has_failed;

CREATE INDEX refunds_parked ON chargeonce.refunds USING btree (customer_id, due_at) WHERE (need = 'parked'::chargeonce.need);

CREATE INDEX refunds_payment ON chargeonce.refunds USING btree (refund_of);

CREATE INDEX refunds_run ON chargeonce.refunds USING btree (run_id) WHERE (run_id IS NOT NULL);

CREATE INDEX refunds_waiting ON chargeonce.refunds USING btree (wake_at) WHERE (wake_at IS NOT NULL);

CREATE INDEX retries_customer ON chargeonce.retries USING btree (customer_id);

CREATE INDEX retries_due ON chargeonce.retries USING btree (LEAST(due_at, new_default_at)) WHERE (LEAST(due_at, new_default_at) IS NOT NULL);

CREATE INDEX reversals_charge ON chargeonce.reversals USING btree (charge_id) WHERE (charge_id IS NOT NULL);

CREATE INDEX reversals_disputed ON chargeonce.reversals USING btree (payment_id) WHERE (takes_money AND (kind <> 'refund'::text));

CREATE INDEX reversals_payment ON chargeonce.reversals USING btree (payment_id);

CREATE INDEX reversals_to_answer ON chargeonce.reversals USING btree (respond_by) WHERE needs_response;

CREATE INDEX stripe_events_next ON chargeonce.stripe_events USING btree (subject, object_created_s) WHERE (NOT is_done);

CREATE INDEX stripe_events_object ON chargeonce.stripe_events USING btree (object_id) WHERE (NOT is_done);

CREATE INDEX superseded_intents_due ON chargeonce.superseded_intents USING btree (due_at);

CREATE INDEX superseded_intents_payment ON chargeonce.superseded_intents USING btree (payment_id);

CREATE INDEX unexplained_charges_customer ON chargeonce.unexplained_charges USING btree (customer_id);

CREATE CONSTRAINT TRIGGER changes_facts AFTER INSERT ON chargeonce.decisions DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN ((new.action = 'approve'::text)) EXECUTE FUNCTION chargeonce.raise_facts_version();

CREATE CONSTRAINT TRIGGER changes_facts AFTER UPDATE OF has_imports, schema_hash ON chargeonce.ledger DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (true) EXECUTE FUNCTION chargeonce.raise_facts_version();

CREATE CONSTRAINT TRIGGER changes_facts AFTER INSERT ON chargeonce.migrations DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (true) EXECUTE FUNCTION chargeonce.raise_facts_version();

CREATE CONSTRAINT TRIGGER changes_facts AFTER INSERT OR UPDATE ON chargeonce.mismatches DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN ((new.closed_at IS NULL)) EXECUTE FUNCTION chargeonce.raise_facts_version();

CREATE CONSTRAINT TRIGGER changes_facts AFTER INSERT OR DELETE OR UPDATE ON chargeonce.pauses DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (true) EXECUTE FUNCTION chargeonce.raise_facts_version();

CREATE CONSTRAINT TRIGGER changes_facts AFTER UPDATE ON chargeonce.place DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (true) EXECUTE FUNCTION chargeonce.raise_facts_version();

CREATE CONSTRAINT TRIGGER changes_facts AFTER INSERT OR DELETE OR UPDATE ON chargeonce.policy DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (true) EXECUTE FUNCTION chargeonce.raise_facts_version();

CREATE CONSTRAINT TRIGGER changes_facts AFTER INSERT OR DELETE OR UPDATE ON chargeonce.run_states DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (true) EXECUTE FUNCTION chargeonce.raise_facts_version();

CREATE TRIGGER guard_approval AFTER INSERT ON chargeonce.payments REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION chargeonce.guard_approval();

CREATE TRIGGER guard_approval AFTER INSERT ON chargeonce.refunds REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION chargeonce.guard_approval();

CREATE TRIGGER guard_move AFTER UPDATE ON chargeonce.payments FOR EACH ROW WHEN (((new.version <> (old.version + 1)) OR (NOT chargeonce.is_plain_move(old.state, new.state, ((new.paused_at IS NULL) AND (new.due_at IS NOT NULL) AND (new.need IS NOT NULL)))))) EXECUTE FUNCTION chargeonce.guard_move();

CREATE TRIGGER guard_move AFTER UPDATE OF version, state, amount ON chargeonce.refunds FOR EACH ROW WHEN (((new.version <> (old.version + 1)) OR (NOT chargeonce.is_plain_move(old.state, new.state, ((new.paused_at IS NULL) AND (new.due_at IS NOT NULL) AND (new.need IS NOT NULL)))))) EXECUTE FUNCTION chargeonce.guard_move();

CREATE TRIGGER guard_policy BEFORE DELETE OR UPDATE ON chargeonce.policy FOR EACH ROW EXECUTE FUNCTION chargeonce.guard_policy();

CREATE TRIGGER note_role BEFORE INSERT ON chargeonce.decisions FOR EACH ROW EXECUTE FUNCTION chargeonce.note_role();

CREATE TRIGGER note_sender BEFORE INSERT ON chargeonce.run_expectations FOR EACH ROW EXECUTE FUNCTION chargeonce.note_sender();

CREATE TRIGGER receive_letter BEFORE INSERT ON chargeonce.dead_letters FOR EACH ROW EXECUTE FUNCTION chargeonce.receive_letter();

ALTER TABLE ONLY chargeonce.claims
    ADD CONSTRAINT claims_worker_fkey FOREIGN KEY (worker) REFERENCES chargeonce.workers(id) ON DELETE CASCADE;
