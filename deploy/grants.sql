-- Gives a role what workers and operators need, and no way to erase a payment or its history.
-- Run it as the ledger's owner after every `chargeonce migrate`:
--
--     psql -v role=chargeonce_worker -f grants.sql
\set ON_ERROR_STOP on
BEGIN;
GRANT CONNECT, TEMPORARY ON DATABASE :"DBNAME" TO :"role";
GRANT USAGE ON SCHEMA chargeonce TO :"role";
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA chargeonce TO :"role";
GRANT USAGE ON ALL SEQUENCES IN SCHEMA chargeonce TO :"role";

SET LOCAL search_path = chargeonce;
REVOKE INSERT, UPDATE, DELETE ON migrations, moves, soft_declines FROM :"role";
REVOKE UPDATE, DELETE ON history, decisions FROM :"role";
GRANT UPDATE (payments) ON decisions TO :"role";  -- a large decision counts as it goes
REVOKE DELETE ON operations, payments, refunds, dead_letters, mismatches, ledger FROM :"role";
COMMIT;
