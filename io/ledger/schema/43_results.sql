-- The events of --results-topic. Each is stored in chargeonce.results in the transaction of the change
-- that it tells of, and a worker publishes it from there. docs/reports.md has their members.

CREATE OR REPLACE FUNCTION chargeonce.results_are_wanted() RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT writes_results FROM chargeonce.ledger);
END $$;

-- The lock lets the writers that are under way finish, so no later change goes untold.
CREATE OR REPLACE FUNCTION chargeonce.enable_results() RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT chargeonce.results_are_wanted() THEN
        PERFORM chargeonce.lock_operations(changes_rows => false);
        UPDATE chargeonce.ledger SET writes_results = true;
    END IF;
END $$;

-- For the ledger's owner, once no worker has --results-topic. Drops unpublished events.
CREATE OR REPLACE FUNCTION chargeonce.disable_results() RETURNS void LANGUAGE sql AS $$
    SELECT chargeonce.lock_operations(changes_rows => false);
    UPDATE chargeonce.ledger SET writes_results = false;
    DELETE FROM chargeonce.results;
$$;
REVOKE ALL ON FUNCTION chargeonce.disable_results FROM PUBLIC;

-- The members that every event has. `subject` ends its resultId.
CREATE OR REPLACE FUNCTION chargeonce.event_of(p chargeonce.payments, subject text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT to_json(event)
    FROM (SELECT concat_ws(':', p.id, p.version, subject) AS "resultId", p.id AS "paymentId",
                 p.version, p.state, p.attempt, p.customer_id AS "customerId",
                 p.amount AS "amountCents", p.currency, p.event_id AS "eventId", p.run_id AS "runId",
                 p.stripe_id AS "stripeId", p.reason, p.actor, chargeonce.utc_text(now()) AS at) event
$$;

-- Tells of the present state of payments that this transaction has written. A failure also carries
-- what an application needs to write to the customer.
CREATE OR REPLACE FUNCTION chargeonce.announce_payments(ids text[]) RETURNS void
LANGUAGE plpgsql AS $$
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

-- Tells of refunds and disputes. Each event repeats its payment's members at a higher version, so that
-- a consumer which keeps the highest version of each payment has its present amounts.
CREATE OR REPLACE FUNCTION chargeonce.announce_again(payment_ids text[], subjects text[], news jsonb[])
RETURNS void LANGUAGE plpgsql AS $$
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

-- Tells of reversals that are new or have changed, unless they are of a payment's second charge.
CREATE OR REPLACE FUNCTION chargeonce.announce_reversals(stripe_ids text[]) RETURNS void
LANGUAGE plpgsql AS $$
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

-- A step of the writer. Steps on the way to a send are no events, and neither is what `import` copies
-- in, which the earlier system has announced. The version of a payment that is still open is a
-- worker's to raise, so its refunds get no event.
CREATE OR REPLACE FUNCTION chargeonce.announce(moves chargeonce.move[]) RETURNS void
LANGUAGE plpgsql AS $$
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
