SELECT FROM pg_trigger WHERE tgrelid = 'chargeonce.payments'::regclass AND tgname = 'updated_usage'
