-- What several reports share.

-- Rows of [{"currency", "count", "amount"}], one for each currency, in the form of docs/reports.md:
-- {"count": 3, "amounts": {"usd": 4500}, "counts": {"usd": 3}}. A row without a currency adds only to
-- the count, and NULL stands for no rows.
CREATE OR REPLACE FUNCTION chargeonce.totals_json(by_currency json)
RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_build_object(
        'count', coalesce(sum(count), 0),
        'amounts', coalesce(json_object_agg(currency, amount ORDER BY currency)
                            FILTER (WHERE currency IS NOT NULL), '{}'),
        'counts', coalesce(json_object_agg(currency, count ORDER BY currency)
                           FILTER (WHERE currency IS NOT NULL), '{}'))
    FROM json_to_recordset(by_currency) r (currency text, count bigint, amount bigint)
$$;

-- The refunds that did not go through, while the customer is `lacking` their money or a part of it.
--
-- Besides later refunds (owed_of), a dispute that takes money makes good, and no more is owed than is
-- left of the charge.
--
-- With `awaits_dispute`, Stripe has spoken of a dispute that is not booked yet.
CREATE OR REPLACE VIEW chargeonce.failed_refunds AS
SELECT r.refund_id, r.refund_of, r.run_id, r.state, r.reason, stands_for AS amount, r.currency, lacking,
       r.reason IN ('charge_disputed', 'charge_for_pending_refund_disputed') IS TRUE
           AND NOT EXISTS (SELECT FROM chargeonce.reversals
                           WHERE payment_id = r.refund_of AND kind <> 'refund') AS awaits_dispute
FROM chargeonce.refunds r
LEFT JOIN LATERAL (SELECT stripe_id, amount FROM chargeonce.payments WHERE id = r.refund_of OFFSET 0) p
       ON true,
     chargeonce.refund_amount(r),
     LATERAL (SELECT coalesce(r.paid_id, p.stripe_id), coalesce(r.paid_amount, p.amount))
         paid (id, amount),
     chargeonce.given_back(r.refund_of, paid.id, paid.amount, r.of_second_charge) back,
     chargeonce.owed_of(r.id, r.refund_of, paid.id, paid.amount, r.of_second_charge, true),
     LATERAL (SELECT least(own, least(total, back.remains) - back.disputed - failed_later)::bigint)
         l (lacking)
WHERE r.has_failed AND is_owed AND (lacking > 0) IS NOT FALSE;

-- The payments of which more has gone back than was paid, as when a debit is refunded and then
-- returned. After a `close` it `is_closed`, until another reversal of it is booked or changes.
CREATE OR REPLACE VIEW chargeonce.overdrawn_payments AS
SELECT p.id, p.run_id, p.currency, net,
       EXISTS (SELECT FROM chargeonce.decisions d
               WHERE d.subject = p.id AND starts_with(d.action, 'close ') AND d.payments > 0
                 AND d.at > (SELECT max(updated_at) FROM chargeonce.reversals WHERE payment_id = p.id))
           AS is_closed
-- A gauge reads this often, so it starts from the few payments that are disputed.
FROM (SELECT DISTINCT payment_id FROM chargeonce.reversals WHERE takes_money AND kind <> 'refund') taken,
     LATERAL (SELECT * FROM chargeonce.reversed WHERE payment_id = taken.payment_id OFFSET 0) r,
     LATERAL (SELECT * FROM chargeonce.payments WHERE id = r.payment_id AND r.refunded > 0 OFFSET 0) p,
     chargeonce.net_of(p.state, p.amount, r.refunded, r.disputed) net
WHERE r.disputed > 0 AND p.stripe_id = r.paid_id AND net < 0;

-- The lost disputes and returned debits of payments that had succeeded.
CREATE OR REPLACE VIEW chargeonce.losses AS
SELECT p.id, r.stripe_id, r.amount, r.currency, r.closed_as
FROM chargeonce.reversals r JOIN chargeonce.payments p ON (p.id, p.stripe_id) = (r.payment_id, r.paid_id)
WHERE p.state = 'succeeded' AND kind <> 'refund' AND takes_money AND status IN ('lost', 'prevented');

-- The payments that the filters of `export` select, with its columns. A filter that is NULL or empty
-- passes all. The columns of what came back, of fees and of metadata stay NULL unless they are asked
-- for, and then cost nothing. Order it BY id COLLATE "C", which is the order of the index.
CREATE OR REPLACE FUNCTION chargeonce.exported_payments(
    of_run text, of_customer text, for_reason text, in_states chargeonce.state[],
    changed_since timestamptz, changed_before timestamptz,
    with_net boolean, with_fees boolean, with_metadata boolean)
RETURNS TABLE (id text, state chargeonce.state, amount_cents bigint, currency text, customer_id text,
               run_id text, stripe_id text, reason text, detail text, attempt integer, event_id text,
               description text, created_at text, last_sent_at text, updated_at text,
               refunded_cents bigint, disputed_cents bigint, net_cents bigint, payment_method text,
               paid_at text, fee_status text, settlement_currency text, fee_cents bigint,
               settled_net_cents bigint, payout_id text, payout_status text, payout_date text,
               metadata text, settled_cents bigint)
LANGUAGE sql STABLE AS $$
    SELECT p.id, state, p.amount, p.currency, customer_id, run_id, stripe_id, reason, detail, attempt,
           event_id, description, chargeonce.utc_text(p.created_at), chargeonce.utc_text(last_sent_at),
           chargeonce.utc_text(changed_at),
           CASE WHEN with_net THEN coalesce(refunded, 0) END,
           CASE WHEN with_net THEN coalesce(disputed, 0) END,
           CASE WHEN with_net THEN chargeonce.net_of(state, p.amount, refunded, disputed) END,
           coalesce(used_method, payment_method),
           CASE WHEN is_paid THEN chargeonce.utc_text(coalesce(charged_at, p.updated_at)) END,
           CASE WHEN fee IS NOT NULL THEN 'known' WHEN gross IS NOT NULL THEN 'billed_apart'
                WHEN with_fees AND is_paid THEN 'not_known_yet' END,
           settlement_currency, fee, gross - fee, payout.id,
           CASE WHEN is_split THEN 'several' ELSE payout.status END,
           left(chargeonce.utc_text(payout.arrives_at), 10),
           CASE WHEN with_metadata THEN metadata END, gross
    FROM chargeonce.payments p
    LEFT JOIN (SELECT * FROM chargeonce.reversed WHERE with_net) r
           ON (r.payment_id, r.paid_id) = (p.id, p.stripe_id) AND p.state = 'succeeded'
    LEFT JOIN (SELECT payment_id, max(updated_at) AS reversed_at FROM chargeonce.reversals
               WHERE with_net GROUP BY 1) latest ON latest.payment_id = p.id
    CROSS JOIN LATERAL (SELECT greatest(p.updated_at, reversed_at), state = 'succeeded')
                       c (changed_at, is_paid)
    LEFT JOIN LATERAL (SELECT * FROM chargeonce.settlement_of(p.id, stripe_id, p.amount, p.currency)
                       WHERE with_fees) s ON is_paid
    LEFT JOIN chargeonce.payouts payout ON with_fees AND payout.id = payout_id AND NOT is_split
    WHERE (of_run IS NULL OR run_id = of_run)
      AND (of_customer IS NULL OR p.id = ANY (ARRAY(SELECT own.id FROM chargeonce.payments_of(of_customer) own)))
      AND (for_reason IS NULL OR reason = for_reason)
      AND (cardinality(in_states) = 0 OR state = ANY (in_states))
      AND (changed_since IS NULL OR changed_at >= changed_since)
      AND (changed_before IS NULL OR changed_at < changed_before)
$$;
