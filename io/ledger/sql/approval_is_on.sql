SELECT FROM chargeonce.policy WHERE key = 'approval'
