-- See 44_customers.sql and 44_stripe_ids.sql in io/ledger/schema/.

-- name: index_customers
SELECT chargeonce.index_customers()

-- name: stripe_ids_begin
-- With the default work_mem, the arrays of the 1,024 buckets would spill to disk.
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL work_mem = '32MB';

-- name: stripe_ids_sort
-- Sorts about @count ids into their buckets, if so many wait, and then gives a row.
WITH waiting AS (
    SELECT place, size, sum(size) OVER (ROWS UNBOUNDED PRECEDING) AS so_far
    FROM (SELECT ctid, cardinality(hashes) FROM chargeonce.stripe_ids WHERE bucket = -1
          LIMIT @count) unsorted (place, size)
), taken AS (
    DELETE FROM chargeonce.stripe_ids
    WHERE ctid = ANY (ARRAY(SELECT place FROM waiting WHERE so_far - size < @count))
      AND EXISTS (SELECT FROM waiting WHERE so_far >= @count)
    RETURNING hashes, payment_ids
), sorted AS (
    INSERT INTO chargeonce.stripe_ids (bucket, hashes, payment_ids)
    SELECT chargeonce.stripe_id_bucket(hash), array_agg(hash), array_agg(id)
    FROM (SELECT unnest(hashes), unnest(payment_ids) FROM taken) ids (hash, id)
    WHERE hash <> 0 GROUP BY 1
)
SELECT FROM taken LIMIT 1
