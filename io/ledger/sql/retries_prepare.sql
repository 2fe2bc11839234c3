SELECT chargeonce.prepare_schedule()
