-- Books the refund or dispute $1, asked for $2 milliseconds ago. Gives a row if that is news.
-- An imported payment may name its PaymentIntent by the Charge.
WITH seen AS (
    SELECT r.*, paid.*, now() - $2 * interval '1 millisecond' AS read_at
    FROM json_to_record($1::json)
         r (stripe_id text, intent_id text, charge_id text, kind text, status text, reason text,
            currency text, amount bigint, created_s bigint, respond_by_s bigint,
            takes_money boolean, needs_response boolean),
         LATERAL (SELECT * FROM (SELECT chargeonce.find_payment(id), id
                                 FROM unnest(ARRAY[intent_id, charge_id]) id WHERE id <> ''
                                 OFFSET 0) known (payment_id, paid_id)
                  WHERE payment_id IS NOT NULL LIMIT 1) paid
), booked AS (
    INSERT INTO chargeonce.reversals AS old (
        stripe_id, payment_id, paid_id, charge_id, kind, currency, created_at, read_at,
        amount, status, reason, takes_money, needs_response, respond_by)
    SELECT stripe_id, payment_id, paid_id, nullif(charge_id, ''), kind, currency,
           to_timestamp(created_s), read_at, amount, status, nullif(reason, ''), takes_money,
           needs_response, to_timestamp(nullif(respond_by_s, 0))
    FROM seen
    ON CONFLICT (stripe_id) DO UPDATE
    SET (version, updated_at) = (
            SELECT old.version + is_news::integer,
                   CASE WHEN is_news THEN now() ELSE old.updated_at END
            FROM (SELECT (old.amount, old.status, old.respond_by) IS DISTINCT FROM
                         (excluded.amount, excluded.status, excluded.respond_by)) n (is_news)),
        charge_id = coalesce(old.charge_id, excluded.charge_id),
        read_at = excluded.read_at, amount = excluded.amount, status = excluded.status,
        reason = excluded.reason, takes_money = excluded.takes_money,
        needs_response = excluded.needs_response, respond_by = excluded.respond_by
    WHERE old.read_at <= excluded.read_at
    RETURNING updated_at
)
SELECT FROM booked WHERE updated_at = now()
