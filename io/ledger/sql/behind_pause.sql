INSERT INTO chargeonce.pauses (cause, detail) VALUES ('ledger_behind', $1) ON CONFLICT DO NOTHING
