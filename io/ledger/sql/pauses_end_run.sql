WITH reversal AS (
    UPDATE chargeonce.run_pauses SET spares_refunds = true
    WHERE run_id = $1 AND is_reversed AND NOT $2
)
DELETE FROM chargeonce.run_pauses WHERE run_id = $1 AND (NOT canceled OR $2)
