-- Every payment that `send` published under a run, once however many of its files repeat it.
-- The payment's own row may belong to another run, whose command came first.
CREATE TABLE chargeonce.expected_payments (
    amount      bigint NOT NULL,
    id          text COLLATE "C" NOT NULL,
    run_id      text COLLATE "C" NOT NULL,
    customer_id text COLLATE "C" NOT NULL,
    currency    text COLLATE "C" NOT NULL,
    PRIMARY KEY (id, run_id)
);

CREATE INDEX expected_payments_run ON chargeonce.expected_payments (run_id);

-- What a run's books must add up to: the sum of its files, unless somebody stated it.
CREATE TABLE chargeonce.run_expectations (
    run_id   text COLLATE "C" NOT NULL,
    currency text COLLATE "C" NOT NULL,
    count    bigint NOT NULL,
    amount   bigint NOT NULL,
    stated   boolean NOT NULL DEFAULT false,
    PRIMARY KEY (run_id, currency)
);
