-- The success $2 contradicts payment $1, which is $3 by $4. Gives a row if that is news.
WITH opened AS (
    INSERT INTO chargeonce.mismatches (payment_id, stripe_id, detail)
    VALUES ($1, $2, CASE WHEN $3 = 'succeeded' AND $4::text IS NOT NULL
                         THEN 'paid twice: the ledger records ' || $4
                         ELSE 'paid at Stripe, and ' || $3 || ' in the ledger' END)
    ON CONFLICT DO NOTHING
    RETURNING payment_id
)
SELECT chargeonce.stop_sending(ARRAY[payment_id]) FROM opened
