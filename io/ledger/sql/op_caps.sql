SELECT chargeonce.hold_over_cap($1, $2, $3) WHERE chargeonce.is_current()
