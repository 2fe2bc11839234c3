-- A time as every report writes it, whatever the session's zone and date style.
CREATE FUNCTION chargeonce.utc_text(at timestamptz) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')
$$;

-- The payments that a run's files list and its rows lack. One that the ledger has on the same terms
-- under another run or none, or as a cancel that came first, has that row's state; the others were
-- never received.
CREATE FUNCTION chargeonce.absent_from_run(run text)
RETURNS TABLE (id text, customer_id text, amount bigint, currency text, state chargeonce.state)
LANGUAGE sql STABLE AS $$
    SELECT e.id, e.customer_id, e.amount, e.currency, p.state
    FROM chargeonce.expected_payments e
    LEFT JOIN chargeonce.payments p ON p.id = e.id
        AND (p.amount IS NULL
             OR (p.customer_id, p.amount, p.currency) = (e.customer_id, e.amount, e.currency))
    WHERE e.run_id = run AND (p.run_id IS DISTINCT FROM run OR p.amount IS NULL)
$$;
