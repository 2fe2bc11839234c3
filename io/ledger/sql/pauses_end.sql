DELETE FROM chargeonce.pauses WHERE cause <> 'ledger_behind' RETURNING cause, detail
