-- It lasts until the end of the transaction, so a pooler's session keeps nothing.
SELECT set_config('statement_timeout', $1, true)
