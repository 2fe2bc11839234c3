-- Gives each order a `fate`: 'repeat' of an earlier line, 'known' to the ledger, 'conflict' with
-- either, or 'new' with the verdict of judge_refund.
UPDATE orders
SET id = chargeonce.default_refund_id(coalesce(second_id, refund_of),
                                      coalesce(nullif(asked, 0)::text, 'rest'))
WHERE id IS NULL;
ANALYZE orders;

CREATE TEMPORARY TABLE judged ON COMMIT DROP AS
SELECT o.line, o.id, o.refund_of, o.asked, o.second_id, o.second_amount, fate, j.amount_left,
       j.paid_id, j.paid_amount, j.payment_state, j.customer_id, j.currency, j.run_id,
       CASE fate WHEN 'new' THEN j.state ELSE known_state END AS state,
       CASE fate WHEN 'new' THEN j.reason ELSE known_reason END AS reason,
       coalesce(CASE fate WHEN 'new' THEN j.amount ELSE known_amount END, o.asked) AS amount
FROM (SELECT *,
             sum(CASE WHEN fate <> 'new' THEN 0 WHEN asked = 0 THEN 1e12 ELSE asked END)
                 OVER (PARTITION BY refund_of ORDER BY line
                       ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS promised
      FROM (SELECT o.*, k.state AS known_state, k.reason AS known_reason, k.amount AS known_amount,
                   CASE WHEN (o.refund_of, o.asked) <> (k.refund_of, coalesce(k.asked, o.asked))
                          OR (o.refund_of, o.asked) <> (first_value(o.refund_of) OVER same,
                                                        first_value(o.asked) OVER same)
                            THEN 'conflict'
                        WHEN row_number() OVER same > 1 THEN 'repeat'
                        WHEN k.id IS NOT NULL THEN 'known' ELSE 'new' END AS fate
            FROM orders o LEFT JOIN chargeonce.refunds k ON k.id = o.id
            WINDOW same AS (PARTITION BY o.id ORDER BY o.line)) fated) o,
     chargeonce.judge_refund(o.refund_of, o.asked, least(coalesce(o.promised, 0), 1e12)::bigint,
                             o.second_id, o.second_amount) j;
