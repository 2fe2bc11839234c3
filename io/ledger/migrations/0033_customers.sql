-- See schema/44_customers.sql. A range has about 450 payments.
CREATE INDEX payments_customer ON chargeonce.payments
    USING brin (hashtext(customer_id) int4_bloom_ops (n_distinct_per_range = 600, false_positive_rate = 0.001))
    WITH (pages_per_range = 32);
ALTER INDEX chargeonce.payments_customer ALTER 1 SET STATISTICS 1;
