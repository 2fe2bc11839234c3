SELECT chargeonce.share_rate($1, $2, true, 0)
