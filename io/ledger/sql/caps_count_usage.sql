SELECT chargeonce.count_cap_usage()
