-- The usual payment writes no history: it may enter as `queued`, is sent once, and ends. Its row
-- tells those steps by created_at and first_sent_at.
CREATE OR REPLACE TRIGGER payment_changes BEFORE UPDATE ON chargeonce.payments FOR EACH ROW
WHEN (NOT (new.version = old.version + 1 AND old.reason IS NULL AND CASE old.state
    WHEN 'sending' THEN old.version <= 2 AND new.state IN ('succeeded', 'declined', 'rejected')
    WHEN 'queued' THEN old.version = 1 AND new.state = 'sending' AND new.owner IS NOT NULL
    ELSE false END))
EXECUTE FUNCTION chargeonce.payment_changes();

-- Whether no cap is passed even if all of these are sent, so that none needs judging by itself.
CREATE FUNCTION chargeonce.all_fit_caps(ids text[], caps jsonb) RETURNS boolean LANGUAGE plpgsql
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    PERFORM chargeonce.lock_cap_usage();
    RETURN NOT EXISTS (
        SELECT FROM (SELECT t.day, t.cap, t.subject, p.currency, sum(p.amount) AS total,
                            max(p.amount) AS largest
                     FROM chargeonce.operations p,
                          chargeonce.cap_totals(p.endpoint, p.customer_id, p.run_id, now()) t
                     WHERE p.id = ANY ((SELECT ids)::text[]) GROUP BY 1, 2, 3, 4) batch
        WHERE largest > (caps -> currency ->> 'cap_charge')::bigint
           OR total + coalesce((SELECT u.amount FROM chargeonce.cap_usage u
                                WHERE (u.day, u.cap, u.subject, u.currency)
                                    = (batch.day, batch.cap, batch.subject, batch.currency)), 0)
              > (caps -> currency ->> cap)::bigint);
END $$;
