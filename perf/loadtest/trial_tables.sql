-- The two witnesses that the ledger is compared with: what was asked for, and what the stub did.
CREATE UNLOGGED TABLE chargeonce.trial_commands (
    id text COLLATE "C", customer text COLLATE "C", amount bigint, currency text COLLATE "C",
    position bigint);
CREATE UNLOGGED TABLE chargeonce.trial_charges (
    id text COLLATE "C", customer text COLLATE "C", amount bigint, currency text COLLATE "C",
    stripe_id text COLLATE "C", status text);
CREATE VIEW chargeonce.trial_payments AS
SELECT DISTINCT ON (id) * FROM chargeonce.trial_commands ORDER BY id, position;
