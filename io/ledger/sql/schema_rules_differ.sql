SELECT FROM unnest($1::chargeonce.state[], $2::chargeonce.state[]) wanted (from_state, to_state)
FULL JOIN chargeonce.moves USING (from_state, to_state)
WHERE wanted.to_state IS NULL OR moves.to_state IS NULL
UNION ALL
SELECT FROM unnest($3::text[], $4::text[]) wanted (reason, advice)
FULL JOIN chargeonce.soft_declines stored USING (reason, advice)
WHERE wanted.reason IS NULL OR stored.reason IS NULL
