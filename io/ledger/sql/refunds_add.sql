INSERT INTO orders
SELECT * FROM json_to_recordset($1::json)
    o (line bigint, asked bigint, second_amount bigint, second_id text, refund_of text, id text)
