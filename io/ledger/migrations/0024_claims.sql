-- Adds payments that this transaction makes `sending` to the caps' totals, unless that passes a cap:
-- then it adds nothing, and is false. `caps` is as for hold_over_cap.
CREATE FUNCTION chargeonce.spend_caps(customers text[], runs text[], currencies text[],
                                      amounts bigint[], is_spent boolean[], caps jsonb)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    fits boolean;
BEGIN
    -- Under this lock no total moves or appears, so each is looked for once.
    PERFORM chargeonce.lock_cap_usage();
    WITH totals AS MATERIALIZED (
        SELECT batch.*, u.ctid AS address, batch.added + coalesce(u.amount, 0) AS amount
        FROM (SELECT t.day, t.cap COLLATE "C", t.subject COLLATE "C", p.currency COLLATE "C",
                     sum(p.amount)::bigint AS added, max(p.amount) AS largest
              FROM (SELECT unnest(customers), unnest(runs), unnest(currencies), unnest(amounts),
                           unnest(is_spent)) p (customer_id, run_id, currency, amount, is_spent),
                   chargeonce.cap_totals(NULL, p.customer_id, p.run_id, now()) t
              WHERE p.is_spent GROUP BY 1, 2, 3, 4) batch
        LEFT JOIN LATERAL (SELECT ctid, amount FROM chargeonce.cap_usage
                           WHERE (day, cap, subject, currency)
                               = (batch.day, batch.cap, batch.subject, batch.currency)
                           OFFSET 0) u ON true
    ), passed AS MATERIALIZED (
        SELECT FROM totals GROUP BY cap, currency
        HAVING max(amount) > (caps -> currency ->> cap)::bigint
            OR max(largest) > (caps -> currency ->> 'cap_charge')::bigint
    ), raised AS (
        UPDATE chargeonce.cap_usage u SET amount = t.amount FROM totals t
        WHERE u.ctid = t.address AND NOT EXISTS (TABLE passed)
    ), begun AS (
        INSERT INTO chargeonce.cap_usage SELECT day, cap, subject, currency, amount FROM totals
        WHERE address IS NULL AND NOT EXISTS (TABLE passed)
    )
    SELECT NOT EXISTS (TABLE passed) INTO fits;
    RETURN fits;
END $$;

CREATE FUNCTION chargeonce.are_known(ids text[]) RETURNS boolean[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT EXISTS (SELECT FROM chargeonce.payments WHERE id = given.id OFFSET 0)
                 FROM unnest(ids) given (id))
$$;

-- Inserts the payments that the ledger lacks. `known` is true at the places of those that it has.
-- The primary key is the guard. The ids come sorted, so that two workers' claims cannot deadlock.
-- A NULL state is `sending`; unless all of those fit `caps`, they enter as queued, to be judged one
-- by one. A payment with a turn is parked, and comes due in that order.
--
-- A plain insert costs a quarter less than one with ON CONFLICT, and nearly every id is new. So it
-- starts again when it meets a known one, or asks first where the caller expects some. As a
-- function it is planned once a connection, with nothing that a pooler could lose.
CREATE FUNCTION chargeonce.claim(
    ids text[], states chargeonce.state[], customers text[], amounts bigint[], currencies text[],
    runs text[], events text[], methods text[], descriptions text[], metadatas text[],
    options text[], keys text[], requests text[], used_methods text[], reasons text[],
    turns integer[], me bigint, claim_number bigint, request_endpoint text, request_version text,
    caps jsonb, expects_known boolean, OUT known boolean[], OUT may_send boolean)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    known_before boolean[];
    is_capped boolean := caps IS NOT NULL AND request_endpoint IS NOT NULL;
BEGIN
    known := CASE WHEN expects_known THEN chargeonce.are_known(ids) END;
    may_send := true;
    PERFORM set_config('chargeonce.usage_is_noted', 'on', true) WHERE is_capped;
    LOOP
        BEGIN
            INSERT INTO chargeonce.payments (
                id, customer_id, amount, currency, run_id, event_id, payment_method, description,
                metadata, stripe_options, idempotency_key, reason, state, request, used_method,
                endpoint, api_version, first_sent_at, last_sent_at, key_sent_at, need, due_at, owner)
            SELECT id, customer_id, amount, currency, run_id, event_id, method, description,
                   metadata, stripe_options, key, reason,
                   CASE WHEN is_sent THEN 'sending' ELSE coalesce(state, 'queued') END,
                   CASE WHEN is_sent THEN request END, CASE WHEN is_sent THEN used_method END,
                   CASE WHEN is_sent THEN request_endpoint END,
                   CASE WHEN is_sent THEN request_version END,
                   sent_at, sent_at, sent_at,
                   CASE WHEN turn > 0 THEN 'parked'::chargeonce.need END,
                   now() + turn * interval '1 microsecond',
                   CASE WHEN (state IS NULL OR state = 'queued') AND turn IS NULL THEN me END
            -- In a SELECT list, unnest() streams; in FROM it would store each column first.
            FROM (SELECT unnest(known), unnest(ids), unnest(states), unnest(customers),
                         unnest(amounts), unnest(currencies), unnest(runs), unnest(events),
                         unnest(methods), unnest(descriptions), unnest(metadatas), unnest(options),
                         unnest(keys), unnest(requests), unnest(used_methods), unnest(reasons),
                         unnest(turns))
                 c (is_known, id, state, customer_id, amount, currency, run_id, event_id, method,
                    description, metadata, stripe_options, key, request, used_method, reason, turn),
                 LATERAL (SELECT state IS NULL AND may_send) leave (is_sent),
                 LATERAL (SELECT CASE WHEN is_sent THEN now() END) stamp (sent_at)
            WHERE is_known IS NOT TRUE;
            -- Only now, as the insert may wait for a row, and all workers wait for the caps' lock.
            IF is_capped AND may_send THEN
                may_send := chargeonce.spend_caps(
                    customers, runs, currencies, amounts,
                    ARRAY(SELECT state IS NULL AND is_known IS NOT TRUE
                          FROM unnest(ids, states, known) c (id, state, is_known)), caps);
                IF NOT may_send THEN
                    RAISE SQLSTATE 'CAPS0';
                END IF;
            END IF;
            EXIT;
        EXCEPTION WHEN SQLSTATE 'CAPS0' THEN
            CONTINUE;
        WHEN unique_violation THEN
            known_before := known;
            known := chargeonce.are_known(ids);
            IF known = known_before THEN
                RAISE;
            END IF;
        END;
    END LOOP;
    PERFORM set_config('chargeonce.usage_is_noted', '', true);
    IF true = ANY (known) THEN
        ids := ARRAY(SELECT id FROM unnest(ids, known) given (id, is_known) WHERE NOT is_known);
    END IF;
    INSERT INTO chargeonce.claims SELECT me, claim_number, ids WHERE ids <> '{}';
END $$;
