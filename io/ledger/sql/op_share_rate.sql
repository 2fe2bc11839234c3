SELECT chargeonce.share_rate($1, $2, $3, $4)
