-- CREATE SCHEMA IF NOT EXISTS needs a right on the database even when the schema is there.
DO $$ BEGIN
    IF to_regnamespace('chargeonce') IS NULL THEN CREATE SCHEMA chargeonce; END IF;
END $$;
CREATE TABLE chargeonce.migrations (
    version    integer PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
);
