-- Gives a role what it needs, and no way to erase a payment or its history. Run it as the ledger's
-- owner after every `chargeonce migrate`, for workers and operators, for each approver, and for each
-- person who only reads:
--
--     psql -v role=chargeonce_worker -f grants.sql
--     psql -v approver=chargeonce_approver -f grants.sql
--     psql -v reader=chargeonce_support -f grants.sql
\set ON_ERROR_STOP on
BEGIN;
SET LOCAL search_path = chargeonce;

-- A restore without privileges (pg_dump -x) opens these to everybody.
REVOKE ALL ON FUNCTION approve, queue_approved, guard_policy, raise_facts_version, disable_results,
    forget_customer, forget_waiting, forget_old, index_customers
FROM PUBLIC;

\set needs_role true
\if :{?reader}
GRANT CONNECT ON DATABASE :"DBNAME" TO :"reader";
GRANT USAGE ON SCHEMA chargeonce TO :"reader";
GRANT SELECT ON ALL TABLES IN SCHEMA chargeonce TO :"reader";
\set needs_role :{?role}
\endif

\if :{?approver}
-- It reads, approves, and may turn approval off or loosen a cap. It cannot send, release or refund.
GRANT CONNECT ON DATABASE :"DBNAME" TO :"approver";
GRANT USAGE ON SCHEMA chargeonce TO :"approver";
GRANT SELECT ON ALL TABLES IN SCHEMA chargeonce TO :"approver";
GRANT INSERT ON decisions, decided TO :"approver";
GRANT DELETE ON policy TO :"approver";
GRANT EXECUTE ON FUNCTION approve, queue_approved TO :"approver";
\set needs_role :{?role}
\endif

\if :needs_role
GRANT CONNECT, TEMPORARY ON DATABASE :"DBNAME" TO :"role";
GRANT USAGE ON SCHEMA chargeonce TO :"role";
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA chargeonce TO :"role";
GRANT USAGE ON ALL SEQUENCES IN SCHEMA chargeonce TO :"role";
GRANT EXECUTE ON FUNCTION queue_approved, forget_customer, forget_waiting, forget_old, index_customers
TO :"role";

REVOKE INSERT, UPDATE, DELETE ON migrations, moves, soft_declines, decline_subjects FROM :"role";
REVOKE INSERT, UPDATE, DELETE ON approved, run_senders FROM :"role";
REVOKE UPDATE, DELETE ON history, decisions, decided FROM :"role";
GRANT UPDATE (payments) ON decisions TO :"role";  -- a large decision counts as it goes
REVOKE DELETE ON operations, payments, refunds, dead_letters, mismatches, ledger FROM :"role";
\endif
COMMIT;
