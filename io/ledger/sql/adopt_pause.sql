INSERT INTO chargeonce.pauses (cause, detail) VALUES ('ledger_behind', $1)
ON CONFLICT (cause) DO UPDATE SET detail = excluded.detail
