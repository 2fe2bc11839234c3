SELECT chargeonce.approve($1, $2, $3, $4)
