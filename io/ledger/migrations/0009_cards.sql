ALTER TABLE chargeonce.payments
    ADD used_method text,  -- the customer's default, as read for this attempt; else payment_method
    ADD advice      text;  -- the bank's, with a decline
ALTER TABLE chargeonce.history
    ADD used_method text,  -- whichever of the two was sent
    ADD advice      text;

-- The text of a request and of a decline holds both. The payments themselves do not change, so they
-- keep their versions. No request of an earlier attempt is kept: `retry` asks Stripe for its card.
ALTER TABLE chargeonce.payments DISABLE TRIGGER payment_changes;
UPDATE chargeonce.payments
SET used_method = CASE WHEN payment_method IS NULL
                       THEN substring(request FROM '&(?:payment_method|source)=([\w-]+)&') END,
    advice = substring(detail FROM '\(advice: (\w+)\)$')
WHERE state IN ('sending', 'unknown', 'processing', 'declined', 'rejected');
ALTER TABLE chargeonce.payments ENABLE TRIGGER payment_changes;

UPDATE chargeonce.history h
SET used_method = CASE WHEN h.attempt = p.attempt THEN coalesce(p.used_method, p.payment_method) END,
    advice = substring(h.detail FROM '\(advice: (\w+)\)$')
FROM chargeonce.payments p
WHERE p.id = h.payment_id AND h.state IN ('declined', 'rejected');

-- Guards every update but the usual one, stamps it and keeps the history.
-- A transaction that rebuilds rows from Stripe's word sets chargeonce.repair to 'on'.
CREATE OR REPLACE FUNCTION chargeonce.payment_changes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF new.version <> old.version + 1 THEN
        RAISE 'a change of payment % must raise its version by one', old.id;
    END IF;
    -- A change by anybody else ends the ownership, and an open row without an owner is always due.
    IF new.owner IS NULL
        OR new.owner::text IS DISTINCT FROM current_setting('chargeonce.worker', true) THEN
        new.owner := NULL;
        new.due_at := CASE WHEN new.state IN ('queued', 'sending', 'unknown', 'processing')
                           THEN coalesce(new.due_at, now()) END;
    END IF;
    IF (new.state, new.attempt, new.reason, new.actor, new.note)
        IS NOT DISTINCT FROM (old.state, old.attempt, old.reason, old.actor, old.note) THEN
        new.updated_at := old.updated_at;
        RETURN new;
    END IF;
    IF current_setting('chargeonce.repair', true) IS DISTINCT FROM 'on' AND NOT EXISTS (
        SELECT FROM chargeonce.moves WHERE from_state = old.state AND to_state = new.state) THEN
        RAISE 'payment % cannot go from % to %', old.id, old.state, new.state;
    END IF;
    INSERT INTO chargeonce.history
    VALUES (old.id, old.version, old.updated_at, old.state, old.attempt, old.endpoint,
            old.stripe_id, old.request_id, old.reason, old.detail, old.actor, old.note,
            coalesce(old.used_method, old.payment_method), old.advice);
    new.updated_at := now();
    RETURN new;
END $$;
