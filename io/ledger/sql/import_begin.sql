SET LOCAL jit = off;
SET LOCAL work_mem = '64MB';
CREATE TEMPORARY TABLE import_rows ON COMMIT DROP AS
SELECT id, state, customer_id, amount, currency, stripe_id, detail FROM chargeonce.payments
WITH NO DATA;

-- The earlier consumer's Charges that have moved money, or still may.
CREATE TEMPORARY TABLE import_listed (
    amount      bigint NOT NULL,
    created_s   bigint NOT NULL,
    state       chargeonce.state NOT NULL,
    is_refunded boolean NOT NULL,           -- in full
    id          text COLLATE "C" NOT NULL,  -- the tag, with its scope
    tag         text COLLATE "C" NOT NULL,  -- an order id or an event id
    customer_id text COLLATE "C",
    currency    text COLLATE "C",
    stripe_id   text COLLATE "C" NOT NULL,  -- its PaymentIntent's, if it has one
    charge_id   text COLLATE "C" NOT NULL
) ON COMMIT DROP;

-- Those of them that come on top of the payment that their row gets or has.
CREATE TEMPORARY TABLE import_surplus (LIKE import_listed) ON COMMIT DROP;
