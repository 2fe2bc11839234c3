-- The refunds that a person asks for. With `asked` 0, of all that is left.
CREATE TEMPORARY TABLE orders (
    line          bigint NOT NULL,
    asked         bigint NOT NULL,
    second_amount bigint,
    second_id     text COLLATE "C",
    refund_of     text COLLATE "C" NOT NULL,
    id            text COLLATE "C"
) ON COMMIT DROP;
SET LOCAL jit = off;
