INSERT INTO chargeonce.pauses (cause, detail)
VALUES ('operator', concat('paused by ', $1::text, ': ' || $2::text))
ON CONFLICT (cause) DO UPDATE SET detail = excluded.detail
