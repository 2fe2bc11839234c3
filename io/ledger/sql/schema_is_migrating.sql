SELECT FROM chargeonce.migrations WHERE applied_at BETWEEN now() - interval '2 seconds' AND now()
