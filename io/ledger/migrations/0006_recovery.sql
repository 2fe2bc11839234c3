-- Whether a row accounts for an attempt that Stripe has seen. Every send is committed before its
-- bytes leave, so anything else means that the ledger lost writes. NULLs stand for a missing row.
CREATE FUNCTION chargeonce.knows_of_send(state chargeonce.state, attempt integer, sent integer)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(attempt > sent OR state = 'imported'
                    OR (attempt = sent AND state NOT IN ('held', 'queued', 'canceled')), false)
$$;

-- Keeps workers from sending payments that something else may have paid. A held one only gets a new
-- version, which makes a release that has already read it pass it over.
CREATE FUNCTION chargeonce.stop_sending(ids text[]) RETURNS void LANGUAGE sql AS $$
    UPDATE chargeonce.payments
    SET state = CASE state WHEN 'queued' THEN 'held' WHEN 'sending' THEN 'unknown' ELSE state END,
        reason = CASE WHEN state IN ('queued', 'sending') THEN 'mismatch' ELSE reason END,
        actor = CASE WHEN state IN ('held', 'unknown') THEN actor END,
        note = CASE WHEN state IN ('held', 'unknown') THEN note END,
        key_sent_at = NULL, owner = NULL, version = version + 1
    WHERE id = ANY (ids)
      AND (state IN ('held', 'queued', 'sending') OR (state = 'unknown' AND key_sent_at IS NOT NULL))
$$;
