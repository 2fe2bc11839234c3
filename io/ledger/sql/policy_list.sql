SELECT key, value, floor(extract(epoch FROM set_at) * 1000), set_by FROM chargeonce.policy ORDER BY key
