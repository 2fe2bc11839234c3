-- Every payment that `send` published under a run. An id counts once, for the first run that names
-- it, however many files repeat it. One that has no row in payments was never received.
CREATE TABLE chargeonce.expected_payments (
    amount      bigint NOT NULL,
    id          text COLLATE "C" PRIMARY KEY,
    run_id      text COLLATE "C" NOT NULL,
    customer_id text COLLATE "C" NOT NULL,
    currency    text COLLATE "C" NOT NULL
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
