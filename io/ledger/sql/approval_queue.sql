SELECT chargeonce.queue_approved($1, $2, $3)
