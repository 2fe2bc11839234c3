-- Whether a row accounts for an attempt that Stripe has seen. Every send is committed before its
-- bytes leave, so anything else means that the ledger lost writes. NULLs stand for a missing row.
CREATE FUNCTION chargeonce.knows_of_send(state chargeonce.state, attempt integer, sent integer)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(attempt > sent OR state = 'imported'
                    OR (attempt = sent AND state NOT IN ('held', 'queued', 'canceled')), false)
$$;
