-- $1 whether records are about to be read again.
SELECT FROM chargeonce.pauses
WHERE cause = 'ledger_behind'
  AND NOT EXISTS (SELECT FROM chargeonce.decisions WHERE action = 'adopt' AND at >= paused_at)
  AND ($1 OR EXISTS (SELECT FROM chargeonce.operations WHERE state IN ('held', 'queued')))
