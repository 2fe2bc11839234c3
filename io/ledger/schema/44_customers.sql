-- Finding a customer's payments. A B-tree would cost each claim a write at a random place. So the index
-- has a Bloom filter for each range of pages, which a job makes once the pages are written. A range that
-- has none yet is read whole. The index is on a hash so that no other statement is planned with it.

CREATE OR REPLACE FUNCTION chargeonce.payments_of(customer text)
RETURNS TABLE (id text, state chargeonce.state, reason text, created_at timestamptz)
LANGUAGE plpgsql STABLE ROWS 20 SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY SELECT p.id, p.state, p.reason, p.created_at FROM chargeonce.payments p
                 WHERE hashtext(customer_id) = hashtext(customer) AND customer_id = customer;
END $$;

-- It waits for no vacuum: that would cancel it, and a vacuum makes the filters too.
CREATE OR REPLACE FUNCTION chargeonce.index_customers() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    LOCK ONLY chargeonce.payments IN SHARE UPDATE EXCLUSIVE MODE NOWAIT;
    PERFORM brin_summarize_new_values('chargeonce.payments_customer');
EXCEPTION WHEN lock_not_available THEN
END $$;
REVOKE ALL ON FUNCTION chargeonce.index_customers FROM PUBLIC;
