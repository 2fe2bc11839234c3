-- With `twin` first in the search path, the ledger's SQL reads the simulator's clock and server.
CREATE SCHEMA twin;
CREATE FUNCTION twin.now() RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT timestamptz 'epoch' + current_setting('twin.now_us')::bigint * interval '1 microsecond'
$$;
CREATE FUNCTION twin.clock_timestamp() RETURNS timestamptz LANGUAGE sql STABLE RETURN twin.now();
CREATE FUNCTION twin.pg_postmaster_start_time() RETURNS timestamptz LANGUAGE sql STABLE
RETURN to_timestamp(current_setting('twin.server')::integer);

CREATE FUNCTION twin.ms(at timestamptz) RETURNS bigint LANGUAGE sql
RETURN coalesce(round(extract(epoch FROM at) * 1000), 0);

CREATE TABLE twin.backups (name text, relation regclass, rows json);

CREATE FUNCTION twin.back_up(backup text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    each regclass;
BEGIN
    DELETE FROM twin.backups WHERE name = backup;
    FOR each IN SELECT oid FROM pg_class
                WHERE relnamespace = 'chargeonce'::regnamespace AND relkind = 'r' LOOP
        EXECUTE format('INSERT INTO twin.backups SELECT $1, $2, json_agg(t) FROM ONLY %s t', each)
        USING backup, each;
    END LOOP;
END $$;

CREATE FUNCTION twin.restore(backup text) RETURNS void LANGUAGE plpgsql
SET session_replication_role = replica AS $$
DECLARE
    saved record;
BEGIN
    FOR saved IN SELECT relation, rows,
                        (SELECT string_agg(quote_ident(attname), ',') FROM pg_attribute
                         WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
                           AND attgenerated = '') AS columns
                 FROM twin.backups WHERE name = backup LOOP
        EXECUTE format('DELETE FROM ONLY %s', saved.relation);
        EXECUTE format('INSERT INTO %1$s (%2$s) OVERRIDING SYSTEM VALUE
                        SELECT %2$s FROM json_populate_recordset(NULL::%1$s, $1)',
                       saved.relation, saved.columns) USING saved.rows;
    END LOOP;
END $$;

-- An empty ledger, but for the events that an earlier system has handled.
CREATE FUNCTION twin.start_over(has_imports boolean, events text[]) RETURNS void LANGUAGE plpgsql
SET session_replication_role = replica AS $$
BEGIN
    PERFORM twin.restore('empty');
    UPDATE chargeonce.facts SET version = 1;
    UPDATE chargeonce.ledger SET has_imports = start_over.has_imports;
    INSERT INTO chargeonce.payments (id, state) SELECT unnest(events), 'imported';
END $$;

-- Of rows with the same millisecond the ledger may take any, and the model takes the lowest number.
-- A few microseconds make the ledger do the same.
CREATE FUNCTION twin.nudged(at timestamptz, id text) RETURNS timestamptz LANGUAGE sql
RETURN timestamptz 'epoch'
       + (twin.ms(at) * 1000 - 400 + substring(id FROM '\d+')::integer) * interval '1 microsecond';

CREATE FUNCTION twin.break_ties() RETURNS void LANGUAGE plpgsql
SET session_replication_role = replica AS $$
BEGIN
    UPDATE chargeonce.payments SET due_at = twin.nudged(due_at, id) WHERE need <> 'parked';
    UPDATE chargeonce.lines SET served_at = twin.nudged(served_at, customer_id);
END $$;
