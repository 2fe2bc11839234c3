"""What happens to the ledger binds the workers that are already running."""

from harness import command, commands, wait_until
from harness.faults import SHORT_SESSION, wait_for_held_calls, wait_for_states
from harness.ledger import column, let_time_pass, state_of
from harness.manual import paste, section
from harness.refunds import refund_record, refunded
from harness.stalling import stalling_proxy
from harness.standby import standby_of
from harness.tls import pgbouncer


def test_a_failover_that_loses_commits_behind_a_pooler(make_world, private_postgres):
    world = make_world(partitions=2, postgres=private_postgres)
    kept, lost, later = commands(20, "kept"), commands(30, "lost"), commands(10, "later")

    def charge(sent):
        total = world.stub.summary()["charges"] + len(sent)
        world.publish(sent)
        wait_until(lambda: world.states() == {"succeeded": total} and world.lag() == 0)

    def pauses():
        return world.sql("SELECT cause FROM chargeonce.pauses")

    with pgbouncer(private_postgres, "server_login_retry = 1") as port:
        worker = world.start_worker(env={"PGPORT": port})
        charge(kept)
        with standby_of(private_postgres) as standby:
            standby.cut()
            charge(lost)
            # An idle client stays connected to the pooler, and is told nothing.
            worker.freeze()
            standby.take_over()
            assert world.states() == {"succeeded": len(kept)}
            world.stub.expire_keys()
            world.publish(lost + later)
            worker.thaw()

            wait_until(lambda: pauses() or world.lag() == 0)
            world.assert_charged(kept + lost)
            assert pauses() == [("ledger_behind",)]

            # `later` is older than the discovery of the loss, and so is held until it is released.
            assert paste(world, section("docs/recovery.md", "Restoring")) == ["wait"]
            wait_for_states(world, succeeded=len(kept + lost + later))
            worker.stop()
            world.assert_charged(kept + lost + later)


def test_a_worker_that_meets_a_newer_schema_records_what_it_holds_and_stops(world):
    in_flight = commands(5)
    for sent in in_flight:
        world.stub.script(sent["orderId"], "hang")
    world.publish(in_flight)
    worker = world.start_worker()
    wait_for_held_calls(world, 5)

    world.sql(
        "INSERT INTO chargeonce.migrations SELECT max(version) + 1 FROM chargeonce.migrations"
    )
    world.publish(commands(20, "later"))
    world.stub.release()

    wait_until(lambda: not worker.running or world.stub.summary()["charges"] > 5)
    world.assert_charged(in_flight)
    assert "upgrade chargeonce" in worker.wait(expect=1).stderr
    assert world.states() == {"succeeded": 5}
    assert world.lag() == 20


def test_a_mismatch_that_a_worker_finds_stops_the_next_attempt(world):
    world.stub.script("late", "hang")
    world.publish([command("late")])
    worker = world.start_worker()
    wait_for_held_calls(world, 1)
    worker.freeze()
    world.sql("SELECT chargeonce.retire_worker(id) FROM chargeonce.workers")
    let_time_pass(world)
    world.run("resolve", "late", "--not-paid")
    world.run("retry", "late")
    world.run("pause", "--reason", "stands for a backlog")
    assert state_of(world, "late") == "queued"

    world.stub.release()
    worker.thaw()
    wait_until(lambda: world.sql("SELECT payment_id FROM chargeonce.mismatches"))
    worker.stop()
    world.run("resume")
    world.drain(expect=3)

    world.assert_charged([command("late")])
    assert (state_of(world, "late"), column(world, "reason", "late")) == ("held", "mismatch")


def test_a_worker_that_freezes_with_the_caps_locked_does_not_stop_the_others(world):
    world.configure(cap_day="usd=100000.00")
    world.run("migrate")
    sent = commands(20)
    world.publish(sent)
    with stalling_proxy(world.postgres, b'"cap_day"') as (port, stalled):
        frozen = world.start_worker("--shutdown-timeout=1s", *SHORT_SESSION, env={"PGPORT": port})
        wait_until(stalled.is_set, "the statement that checks the caps")
        frozen.freeze()
        wait_until(
            lambda: world.sql(
                "SELECT pid FROM pg_locks JOIN pg_database d ON d.oid = database"
                " WHERE datname = current_database() AND locktype = 'advisory'"
                " AND objid = hashtext('chargeonce.cap_usage')::oid"
            )
        )
        other = world.start_worker()
        sent += commands(20, "later")
        world.publish(sent[20:])
        wait_for_states(world, succeeded=40)

    frozen.thaw()
    frozen.stop(expect=(0, 1))
    other.stop()
    world.assert_charged(sent)


def test_an_import_binds_records_that_a_worker_has_already_looked_up(make_world):
    world = make_world(partitions=1)
    sent = [command(f"order_{n}", eventId=f"evt_{n}") for n in range(300)]
    world.sql(
        "CREATE TABLE processed_events AS"
        " SELECT 'evt_' || n AS event_id FROM generate_series(200, 299) n"
    )
    world.stub.script("order_0", "hang")
    world.publish(sent)
    worker = world.start_worker("--concurrency", "1", "--drain")
    wait_for_held_calls(world, 1)
    assert state_of(world, "order_200") is None

    world.run("import")
    world.stub.release()
    worker.wait()

    world.assert_charged(sent[:200])


def test_a_refund_that_gets_its_amount_while_a_worker_takes_what_is_due(world):
    """The take is stopped after its snapshot, and before it seeks the rows."""
    world.configure(refunds="on")
    world.run("migrate")
    world.publish([refund_record("late", "all")])
    worker = world.start_worker()
    wait_until(lambda: world.sql("UPDATE chargeonce.refunds SET wake_at = 'infinity' RETURNING 1"))
    world.publish([command("late"), command("early")])
    wait_for_states(world, succeeded=2)
    [(seek,)] = world.sql("SELECT pg_get_functiondef('chargeonce.due_sends'::regproc)")
    waiters = """SELECT 1 FROM pg_locks JOIN pg_database d ON d.oid = database
                 WHERE datname = current_database() AND locktype = 'advisory' AND NOT granted"""

    with world.connect() as other:
        other.execute("SELECT pg_advisory_lock(1)")
        other.execute(seek.replace("BEGIN", "BEGIN PERFORM pg_advisory_xact_lock_shared(1);", 1))
        world.run("refund", "early", "--yes")
        wait_until(lambda: world.sql(waiters), "the take")
        other.execute("""
            UPDATE chargeonce.refunds SET wake_at = '-infinity' WHERE refund_of = 'late';
            SELECT chargeonce.wake_refunds();
            UPDATE chargeonce.refunds SET due_at = now() - interval '1 minute'""")

    wait_until(lambda: len(refunded(world)) == 2 or not worker.running)
    assert refunded(world) == {"early": 1000, "late": 1000}
