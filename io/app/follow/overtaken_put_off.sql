UPDATE chargeonce.overtaken_intents SET due_at = now() + interval '1 hour' WHERE stripe_id = $1
