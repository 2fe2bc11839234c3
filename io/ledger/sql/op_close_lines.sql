-- Follows op_take.sql, which has locked the lines that worker $1 served.
DELETE FROM chargeonce.lines l
WHERE worker = $1 AND served_at = now()
  AND NOT EXISTS (SELECT FROM chargeonce.operations p
                  WHERE p.need = 'parked' AND p.customer_id = l.customer_id)
