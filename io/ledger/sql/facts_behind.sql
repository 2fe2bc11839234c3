-- The workers that may still act on facts older than version $1.
SELECT FROM chargeonce.workers WHERE facts_version < $1
