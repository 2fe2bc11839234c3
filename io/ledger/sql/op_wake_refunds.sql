SELECT chargeonce.wake_refunds() WHERE chargeonce.is_current()
