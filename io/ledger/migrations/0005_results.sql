-- Events for --results-topic that the broker has not acknowledged yet.
CREATE TABLE chargeonce.results (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key    text NOT NULL,
    event  json NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- Runs with its owner's rights, so that every role that may change a payment can record that.
CREATE FUNCTION chargeonce.write_result() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO chargeonce.results (key, event)
    SELECT new.id, to_json(event)
    FROM (SELECT concat_ws(':', new.id, new.version, new.state) AS "resultId",
                 new.id AS "paymentId", new.version, new.state, new.attempt,
                 new.customer_id AS "customerId", new.amount AS "amountCents", new.currency,
                 new.event_id AS "eventId", new.run_id AS "runId", new.stripe_id AS "stripeId",
                 new.reason, new.actor,
                 to_char(now() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"') AS at) event;
    RETURN NULL;
END $$;
REVOKE ALL ON FUNCTION chargeonce.write_result FROM PUBLIC;

-- The triggers exist only while results are wanted, so that other ledgers pay nothing for them.
-- Steps on the way to a send are no events, and neither is what `import` copies in: the earlier
-- system has announced that. A worker's role, which may not create triggers, can call this.
CREATE FUNCTION chargeonce.enable_results() RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_trigger
               WHERE tgrelid = 'chargeonce.payments'::regclass AND tgname = 'result_of_update') THEN
        RETURN;
    END IF;
    LOCK chargeonce.payments IN SHARE ROW EXCLUSIVE MODE;
    CREATE OR REPLACE TRIGGER result_of_insert AFTER INSERT ON chargeonce.payments FOR EACH ROW
    WHEN (new.state NOT IN ('queued', 'sending', 'imported')
          AND new.reason IS DISTINCT FROM 'imported')
    EXECUTE FUNCTION chargeonce.write_result();
    CREATE OR REPLACE TRIGGER result_of_update AFTER UPDATE ON chargeonce.payments FOR EACH ROW
    WHEN (new.state <> old.state AND new.state <> 'sending'
          AND (old.state, new.state) <> ('sending', 'queued') AND old.state <> 'imported')
    EXECUTE FUNCTION chargeonce.write_result();
END $$;

-- For the ledger's owner, once no worker has --results-topic. Drops unpublished events.
CREATE FUNCTION chargeonce.disable_results() RETURNS void LANGUAGE sql AS $$
    DROP TRIGGER IF EXISTS result_of_insert ON chargeonce.payments;
    DROP TRIGGER IF EXISTS result_of_update ON chargeonce.payments;
    DELETE FROM chargeonce.results;
$$;
