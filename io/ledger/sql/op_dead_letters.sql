-- Returns the places, from 1, of those that were not stored before.
WITH letters AS (
    SELECT * FROM unnest($1::text[], $2::integer[], $3::bigint[], $4::bytea[], $5::text[],
                         $6::text[], $7::text[], $8::text[], $9::bytea[])
    WITH ORDINALITY l (topic, partition, "offset", value, code, reason, payment_id, run_id, headers,
                       place)
), stored AS (
    INSERT INTO chargeonce.dead_letters
        (topic, partition, "offset", value, code, reason, payment_id, run_id, headers)
    SELECT topic, partition, "offset", value, code, reason, payment_id, run_id, headers
    FROM letters
    WHERE chargeonce.is_current() ORDER BY topic, partition, "offset"
    ON CONFLICT DO NOTHING
    RETURNING topic, partition, "offset"
)
SELECT place FROM letters
WHERE ((topic, partition, "offset") IN (SELECT * FROM stored)) IS TRUE
ORDER BY place
