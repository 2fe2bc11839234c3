-- A row for each paused run, or one without a run. The runs are left out while the version is $1.
SELECT f.version, (SELECT string_agg(detail, '; ' ORDER BY paused_at) FROM chargeonce.pauses),
       (SELECT has_imports FROM chargeonce.ledger),
       r.run_id, floor(extract(epoch FROM r.paused_at) * 1000), r.canceled, r.spares_refunds,
       r.is_reversed
FROM chargeonce.facts f LEFT JOIN chargeonce.run_pauses r ON f.version <> $1
