-- Why a row that has due_at waits, in the order in which workers serve them. The state would say
-- most of it, but an index on the state would end the usual payment's heap-only update.
CREATE TYPE chargeonce.need AS ENUM ('resend', 'send', 'parked', 'follow_up');
ALTER TABLE chargeonce.payments ADD need chargeonce.need;

CREATE FUNCTION chargeonce.need_of(state chargeonce.state, key_sent_at timestamptz)
RETURNS chargeonce.need LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN state = 'queued' THEN 'send'
                WHEN state IN ('sending', 'unknown') AND key_sent_at IS NOT NULL THEN 'resend'
                ELSE 'follow_up' END::chargeonce.need
$$;

ALTER TABLE chargeonce.payments DISABLE TRIGGER payment_changes;
UPDATE chargeonce.payments SET need = chargeonce.need_of(state, key_sent_at) WHERE due_at IS NOT NULL;
ALTER TABLE chargeonce.payments ENABLE TRIGGER payment_changes;

-- A row is parked only by the write that says so. Any later change makes it an ordinary one.
CREATE FUNCTION chargeonce.payment_needs() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF new.due_at IS NULL THEN
        new.need := NULL;
    ELSIF new.need IS DISTINCT FROM 'parked' OR old.need IS NOT NULL THEN
        new.need := chargeonce.need_of(new.state, new.key_sent_at);
    END IF;
    RETURN new;
END $$;

-- By its name it follows payment_changes, which may set due_at.
CREATE TRIGGER payment_needs BEFORE INSERT OR UPDATE ON chargeonce.payments FOR EACH ROW
WHEN (new.due_at IS NOT NULL OR new.need IS NOT NULL) EXECUTE FUNCTION chargeonce.payment_needs();

DROP INDEX chargeonce.payments_due;
CREATE INDEX payments_due ON chargeonce.payments (need, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX payments_parked ON chargeonce.payments (customer_id, due_at) WHERE need = 'parked';

-- The customers who have parked payments. One worker serves each, so that they go one at a time.
CREATE TABLE chargeonce.lines (
    customer_id text COLLATE "C" PRIMARY KEY,
    worker      bigint NOT NULL,  -- once that is gone or in trouble, any other may take its place
    served_at   timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0);

-- An element for each of Stripe's limits, as a part of that limit; NULL where the worker has none.
DROP FUNCTION chargeonce.share_rate;
ALTER TABLE chargeonce.workers
    DROP hungry, DROP rate_used, DROP rate_share,
    ADD rate_waits  boolean[],  -- it has requests that wait for the limit
    ADD rate_used   float8[],
    ADD rate_shares float8[];

-- A heartbeat. Returns the worker's parts of the limits, or NULL when it was given up for dead.
-- Workers that do not wait keep a little more than they use, and those that wait split the rest.
-- Nobody takes what another still holds, so the parts never add up to more than a limit.
CREATE FUNCTION chargeonce.share_rates(me bigint, waits boolean[], used float8[])
RETURNS float8[] LANGUAGE plpgsql AS $$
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
