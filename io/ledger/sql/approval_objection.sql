SELECT chargeonce.approval_objection($1, $2)
