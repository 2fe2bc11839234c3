-- The rest of each payment of run $1 that is paid or may yet be, unless that is on its way, or a
-- person has closed its refund. After an earlier refund of the rest, it takes the next free id.
INSERT INTO orders (line, asked, refund_of, id)
SELECT 0, 0, p.id,
       CASE WHEN earlier.count > 0 THEN (
           SELECT free FROM generate_series(1, earlier.count + 1) n,
                chargeonce.default_refund_id(p.id, 'rest' || coalesce('-' || nullif(n, 1), '')) free
           WHERE NOT EXISTS (SELECT FROM chargeonce.refunds WHERE id = free) ORDER BY n LIMIT 1) END
FROM chargeonce.payments p,
     LATERAL (SELECT count(*),
                     bool_or((asked = 0 AND state <= 'unknown')
                             OR chargeonce.closes_payment(r, p.amount))
                         FILTER (WHERE NOT of_second_charge) AS is_dealt_with
              FROM chargeonce.refunds r WHERE refund_of = p.id) earlier
WHERE p.run_id = $1 AND p.state IN ('sending', 'unknown', 'processing', 'succeeded')
  AND is_dealt_with IS NOT TRUE
