DELETE FROM chargeonce.pauses WHERE cause = 'ledger_behind'
