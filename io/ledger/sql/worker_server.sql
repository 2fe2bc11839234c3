SELECT chargeonce.server_identity(), current_setting('transaction_read_only')::boolean
