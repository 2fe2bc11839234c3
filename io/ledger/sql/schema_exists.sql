SELECT FROM pg_tables WHERE schemaname = 'chargeonce' AND tablename = 'migrations'
