DELETE FROM chargeonce.policy WHERE key IN (SELECT json_object_keys($1))
