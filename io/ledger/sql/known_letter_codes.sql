SELECT DISTINCT code FROM chargeonce.dead_letters ORDER BY 1
