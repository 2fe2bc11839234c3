WITH wanted AS (SELECT * FROM unnest($1::chargeonce.state[], $2::chargeonce.state[])),
gone AS (DELETE FROM chargeonce.moves WHERE (from_state, to_state) NOT IN (TABLE wanted))
INSERT INTO chargeonce.moves TABLE wanted ON CONFLICT DO NOTHING
