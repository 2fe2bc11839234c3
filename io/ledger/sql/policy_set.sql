INSERT INTO chargeonce.policy AS p (key, value, set_by) SELECT key, value, $2 FROM json_each_text($1)
ON CONFLICT (key) DO UPDATE SET value = excluded.value, set_at = now(), set_by = $2
WHERE p.value <> excluded.value
