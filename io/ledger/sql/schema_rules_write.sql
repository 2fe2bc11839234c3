WITH wanted AS (SELECT * FROM unnest($1::chargeonce.state[], $2::chargeonce.state[])),
gone AS (DELETE FROM chargeonce.moves WHERE (from_state, to_state) NOT IN (TABLE wanted)),
soft AS (SELECT * FROM unnest($3::text[], $4::text[])),
hardened AS (DELETE FROM chargeonce.soft_declines WHERE (reason, advice) NOT IN (TABLE soft)),
softened AS (INSERT INTO chargeonce.soft_declines TABLE soft ON CONFLICT DO NOTHING)
INSERT INTO chargeonce.moves TABLE wanted ON CONFLICT DO NOTHING
