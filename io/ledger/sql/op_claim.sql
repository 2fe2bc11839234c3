-- Gives a row for each payment that the ledger has already, and one without a place if there is none.
SELECT place, (result).may_send
FROM (SELECT chargeonce.claim($1, $2::chargeonce.state[], $3, $4::bigint[], $5, $6, $7, $8, $9, $10,
                              $11, $12, $13, $14, $15, $16::integer[], $17, $18, $19, $20, $21, $22)
      WHERE chargeonce.is_current() OFFSET 0) claim (result)
LEFT JOIN unnest((result).known) WITH ORDINALITY given (is_known, place) ON is_known
ORDER BY place
