-- One row: the version of the facts that the rules decide by (core/payment/facts.h).
CREATE TABLE chargeonce.facts (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    version  bigint NOT NULL
);
INSERT INTO chargeonce.facts (version) VALUES (1);
GRANT SELECT ON chargeonce.facts TO PUBLIC;

-- Once a transaction, and as its last step, so that the row's lock is short and cannot deadlock.
CREATE FUNCTION chargeonce.raise_facts_version() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE chargeonce.facts SET version = version + 1 WHERE xmin <> pg_current_xact_id()::xid;
    RETURN NULL;
END $$;
REVOKE ALL ON FUNCTION chargeonce.raise_facts_version FROM PUBLIC;

CREATE CONSTRAINT TRIGGER changes_facts AFTER INSERT OR UPDATE OR DELETE ON chargeonce.pauses
INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION chargeonce.raise_facts_version();
CREATE CONSTRAINT TRIGGER changes_facts AFTER INSERT OR UPDATE OR DELETE ON chargeonce.run_pauses
INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION chargeonce.raise_facts_version();
CREATE CONSTRAINT TRIGGER changes_facts AFTER INSERT OR UPDATE ON chargeonce.mismatches
INITIALLY DEFERRED FOR EACH ROW WHEN (new.closed_at IS NULL)
EXECUTE FUNCTION chargeonce.raise_facts_version();
CREATE CONSTRAINT TRIGGER changes_facts AFTER UPDATE OF has_imports ON chargeonce.ledger
INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION chargeonce.raise_facts_version();
CREATE CONSTRAINT TRIGGER changes_facts AFTER INSERT ON chargeonce.migrations
INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION chargeonce.raise_facts_version();

ALTER TABLE chargeonce.workers
    ADD facts_version bigint NOT NULL DEFAULT 0,  -- it holds nothing decided under an older one
    ADD beats         bigint NOT NULL DEFAULT 0;

-- Changes with a restart, a failover or a restore, all of which a pooler can hide from its clients.
-- In PL/pgSQL it is planned once a connection.
CREATE FUNCTION chargeonce.server_identity() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
                     (SELECT oid FROM pg_database WHERE datname = current_database()),
                     'chargeonce.workers'::regclass::oid);
END $$;

-- The fence. It fails unless this is the ledger that the worker has checked and written to, and
-- returns whether the worker is alive and knows the present facts.
CREATE FUNCTION chargeonce.open_op(me bigint, server text, my_beats bigint, my_facts bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    stored_beats bigint := (SELECT beats FROM chargeonce.workers WHERE id = me);
BEGIN
    IF server <> chargeonce.server_identity() OR stored_beats < my_beats THEN
        RAISE 'another server or a restored copy answers for the ledger';
    END IF;
    -- Nobody waits for this lock. It names the transaction for end_stalled_ops.
    PERFORM pg_advisory_xact_lock_shared(me), set_config('chargeonce.worker', me::text, true);
    RETURN set_config('chargeonce.is_current',
                      (stored_beats IS NOT NULL
                       AND my_facts = (SELECT version FROM chargeonce.facts))::text, true)::boolean;
END $$;

CREATE FUNCTION chargeonce.is_current() RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT current_setting('chargeonce.is_current')::boolean
$$;

-- A worker that freezes or vanishes in mid-transaction would keep its locks, and no timeout of the
-- server's covers a statement that is half sent or a result that is not read.
CREATE FUNCTION chargeonce.end_stalled_ops(silent bigint[]) RETURNS void LANGUAGE plpgsql AS $$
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

-- Without the old form, the heartbeat of a worker from before this migration fails, and it stops.
CREATE FUNCTION chargeonce.is_orphan(state chargeonce.state, owner bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT owner IS NOT NULL AND state IN ('queued', 'sending', 'unknown', 'processing')
           AND NOT EXISTS (SELECT FROM chargeonce.workers WHERE id = owner)
$$;

-- Removes a worker and hands its open rows to the resolver. Rows that somebody has locked stay
-- behind in the claim of a stand-in, which is as silent and so is retired in its turn. The caller
-- holds the lock on the worker's row.
CREATE OR REPLACE FUNCTION chargeonce.retire_worker(gone bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    claimed text[] := ARRAY(SELECT unnest(ids) FROM chargeonce.claims WHERE worker = gone);
    was chargeonce.workers;
    freed bigint;
BEGIN
    DELETE FROM chargeonce.workers WHERE id = gone RETURNING * INTO was;
    UPDATE chargeonce.operations
    SET state = CASE state WHEN 'sending' THEN 'unknown' ELSE state END,
        reason = CASE state WHEN 'sending' THEN 'worker_died' ELSE reason END,
        owner = NULL, due_at = now(), version = version + 1
    WHERE id = ANY (ARRAY(SELECT id FROM chargeonce.operations p
                          WHERE id = ANY (claimed) AND chargeonce.is_orphan(p.state, p.owner)
                          FOR NO KEY UPDATE SKIP LOCKED));
    GET DIAGNOSTICS freed = ROW_COUNT;
    claimed := ARRAY(SELECT id FROM chargeonce.operations p
                     WHERE id = ANY (claimed) AND chargeonce.is_orphan(p.state, p.owner));
    IF cardinality(claimed) > 0 THEN
        WITH stand_in AS (
            INSERT INTO chargeonce.workers (name, started_at, seen_at)
            VALUES (was.name, was.started_at, was.seen_at) RETURNING id)
        INSERT INTO chargeonce.claims SELECT id, 1, claimed FROM stand_in;
    END IF;
    RETURN freed;
END $$;

DROP FUNCTION chargeonce.retire_dead_workers(bigint);

-- Retires the workers whose heartbeat has stopped. One that has only just connected waits, so that
-- after a database outage everybody can first record the outcomes they hold.
CREATE FUNCTION chargeonce.retire_dead_workers(me bigint, silence interval)
RETURNS bigint LANGUAGE sql AS $$
    SELECT coalesce(sum(chargeonce.retire_worker(id)), 0)::bigint
    FROM (SELECT id FROM chargeonce.workers
          WHERE seen_at < now() - silence AND id <> me
            AND (SELECT started_at < now() - silence / 3 FROM chargeonce.workers WHERE id = me)
          FOR UPDATE SKIP LOCKED) dead
$$;
