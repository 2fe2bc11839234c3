"""Creating and migrating the schema."""

from harness import commands

# What a later migration does, at the moment of the last one: it adds a state. The moves, which are
# stored afterwards, then use it.
ADD_A_STATE = """
CREATE FUNCTION use_state() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN EXECUTE 'SELECT ''refunding''::chargeonce.state'; RETURN NULL; END $$;

CREATE FUNCTION add_state() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    IF to_regproc('chargeonce.utc_text') IS NOT NULL
        AND NOT EXISTS (SELECT FROM pg_enum WHERE enumlabel = 'refunding') THEN
        ALTER TYPE chargeonce.state ADD VALUE 'refunding';
        CREATE TRIGGER use_state AFTER INSERT ON chargeonce.moves EXECUTE FUNCTION use_state();
    END IF;
END $$;

CREATE EVENT TRIGGER add_state ON ddl_command_end WHEN TAG IN ('CREATE FUNCTION')
EXECUTE FUNCTION add_state();
"""


def test_a_migration_may_add_a_state(world):
    world.sql(ADD_A_STATE)

    world.run("migrate")

    assert world.sql("SELECT 'refunding'::chargeonce.state::text") == [("refunding",)]


def test_a_migration_that_was_cut_off_before_the_moves_is_completed(world):
    world.run("migrate")
    moves = world.sql("SELECT m::text FROM chargeonce.moves m ORDER BY 1")
    world.sql("DELETE FROM chargeonce.moves")
    sent = commands(3)
    world.stub.script("order_1", "charge_cut_body")
    world.publish(sent)

    world.drain()

    world.assert_charged(sent)
    assert world.sql("SELECT m::text FROM chargeonce.moves m ORDER BY 1") == moves
