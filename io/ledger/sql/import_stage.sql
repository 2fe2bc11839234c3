INSERT INTO pg_temp.import_rows
SELECT * FROM unnest($1::text[], $2::chargeonce.state[], $3::text[], $4::bigint[], $5::text[],
                     $6::text[], $7::text[])
