SELECT DISTINCT reason FROM chargeonce.operations WHERE reason IS NOT NULL ORDER BY 1
