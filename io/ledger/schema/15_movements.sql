-- The one source of money for every report: a row for each time that it moved. docs/reports.md has the
-- kinds and the columns. Nothing is written for it, as it is derived from three things:
--
-- 1. What Stripe's balance shows of our payments, with their transfers and application fees, and the fees
--    that belong to no payment. Stripe never changes these, so neither does a sum over a time.
-- 2. What the ledger has booked of a refund or a dispute beyond that.
-- 3. The successes that the balance does not show.
--
-- The last two have no `at` and no settlement. They happened between `not_before` and `learned_at`, and
-- give way to the first kind when that is read. So the rows of a booked refund or dispute (`is_booked`)
-- always add up to what the ledger knows of it, and every success has one charge.
CREATE OR REPLACE VIEW chargeonce.movements AS
SELECT m.at, m.kind, m.payment_id, p.run_id, p.customer_id, m.amount, m.currency, m.settled, m.fee,
       m.settlement_currency, m.payout_id, m.stripe_id, m.transaction_id, m.paid_id, m.charge_id,
       m.is_booked, m.not_before, m.learned_at
FROM (
    SELECT t.at, t.kind, t.payment_id,
           CASE t.kind WHEN 'fee' THEN 0 ELSE t.charged END AS amount, t.charged_in AS currency,
           CASE t.kind WHEN 'fee' THEN 0 ELSE t.amount END AS settled,
           CASE t.kind WHEN 'fee' THEN t.fee - t.amount ELSE t.fee END AS fee,
           t.currency AS settlement_currency, t.payout_id, nullif(t.source_id, '') AS stripe_id,
           t.id AS transaction_id, coalesce(r.paid_id, nullif(t.paid_id, '')) AS paid_id, t.charge_id,
           r.stripe_id IS NOT NULL AS is_booked, NULL::timestamptz AS not_before,
           NULL::timestamptz AS learned_at
    FROM chargeonce.balance_transactions t
    LEFT JOIN chargeonce.reversals r ON (r.stripe_id, r.payment_id) = (t.source_id, t.payment_id)
    WHERE t.payment_id IS NOT NULL OR t.kind = 'fee'
    UNION ALL
    SELECT NULL, CASE WHEN rest < 0 THEN r.kind WHEN r.kind = 'refund' THEN 'failed_refund' ELSE 'won_back' END,
           r.payment_id, rest, r.currency, NULL, NULL, NULL, NULL, r.stripe_id, NULL, r.paid_id, r.charge_id,
           true, r.created_at, r.updated_at
    FROM chargeonce.reversals r,
         LATERAL (SELECT (-r.amount * r.takes_money::integer - coalesce(sum(charged), 0))::bigint
                  FROM chargeonce.balance_transactions
                  WHERE payment_id = r.payment_id AND source_id = r.stripe_id) unshown (rest)
    WHERE CASE WHEN rest <> 0 THEN (SELECT state = 'succeeded' AND stripe_id = r.paid_id
                                    FROM chargeonce.payments WHERE id = r.payment_id) END
    UNION ALL
    SELECT NULL, 'charge', id, amount, currency, NULL, NULL, NULL, NULL, stripe_id, NULL, stripe_id, NULL,
           false, last_sent_at, updated_at
    FROM chargeonce.payments p
    WHERE state = 'succeeded'
      AND NOT EXISTS (SELECT FROM chargeonce.balance_transactions t
                      WHERE t.payment_id = p.id AND t.kind = 'charge'
                        AND p.stripe_id IN (t.paid_id, t.charge_id))
) m LEFT JOIN chargeonce.payments p ON p.id = m.payment_id;

-- Those of a period, where NULL leaves an end open. A payout may bring older ones to light than the
-- passes have read, which must not change a period.
CREATE OR REPLACE FUNCTION chargeonce.movements_between(since timestamptz, until timestamptz)
RETURNS SETOF chargeonce.movements LANGUAGE sql STABLE AS $$
    SELECT * FROM chargeonce.movements
    WHERE at >= coalesce(since, '-infinity') AND at < coalesce(until, 'infinity')
      AND at >= (SELECT covers_from FROM chargeonce.fee_reader)
$$;

-- The payouts of a period, in the session's time zone. Each counts when the day begins on which it reaches
-- the bank, which Stripe gives as its midnight in UTC; or when it was made, if that is later.
CREATE OR REPLACE FUNCTION chargeonce.payouts_between(since timestamptz, until timestamptz)
RETURNS SETOF chargeonce.payouts LANGUAGE sql STABLE AS $$
    SELECT p.* FROM chargeonce.payouts p, greatest(chargeonce.utc_day(arrives_at)::timestamptz, created_at) at
    WHERE created_at IS NOT NULL AND at >= since AND at < until
$$;
