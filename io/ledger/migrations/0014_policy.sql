-- The fleet's settings, as core/settings/policy_text.h writes them: ('cap-run=usd', '500.00').
CREATE TABLE chargeonce.policy (
    key    text COLLATE "C" PRIMARY KEY,
    value  text NOT NULL,
    set_at timestamptz NOT NULL DEFAULT now(),
    set_by text NOT NULL
);

CREATE CONSTRAINT TRIGGER changes_facts AFTER INSERT OR UPDATE OR DELETE ON chargeonce.policy
INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION chargeonce.raise_facts_version();

-- A worker's own rates, caps and age, as an object of the same keys. NULL for a command that only
-- shares the rate.
ALTER TABLE chargeonce.workers ADD settings jsonb;
