SELECT json_object_agg(key, value) FROM chargeonce.policy
