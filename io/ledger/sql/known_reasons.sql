SELECT DISTINCT reason FROM chargeonce.payments WHERE reason IS NOT NULL ORDER BY 1
