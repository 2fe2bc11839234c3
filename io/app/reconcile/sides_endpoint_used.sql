SELECT FROM chargeonce.payments WHERE endpoint = $1 LIMIT 1
