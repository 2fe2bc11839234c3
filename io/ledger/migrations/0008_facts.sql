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
    ADD facts_version bigint NOT NULL DEFAULT 0;  -- it holds nothing decided under an older one
