"""A ledger that the released program filled opens whole, and its workers do no harm to it."""

import subprocess

import pytest

from harness import ROOT, command, commands, wait_until
from harness.faults import SHORT_SESSION, wait_for_held_calls
from harness.ledger import let_time_pass

# What a running worker says of its share of the rate, several times a second.
HEARTBEAT_ONLY = {("workers", name) for name in ("hungry", "rate_used", "rate_share")}
# These say which schema it is, and hold nothing of the user's.
SCHEMA_TABLES = ("migrations", "moves", "soft_declines")
REPORTS = (["status"], ["status", "--run", "december"], ["dead-letters", "list"])
CAPS = ("--cap-charge", "usd=500.00", "--cap-run", "usd=600.00")


@pytest.fixture(scope="session")
def released():
    script = ROOT / "tests" / "released.sh"
    return subprocess.run([script], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def stored(world):
    tables = world.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'chargeonce'")
    return {
        table: [
            {name: value for name, value in row.items() if (table, name) not in HEARTBEAT_ONLY}
            for (row,) in world.sql(
                f"SELECT to_jsonb(t) FROM chargeonce.{table} t ORDER BY t::text"
            )
        ]
        for (table,) in tables
        if table not in SCHEMA_TABLES
    }


def timeless(report):
    """Without the time at which it was made, and the rate of the moments before."""
    return report | {"at": None, "rate": None} if isinstance(report, dict) else report


def reports(world, **options):
    shows = [["show", name] for (name,) in world.sql("SELECT id FROM chargeonce.payments")]
    return {
        " ".join(words): timeless(world.run(*words, "--json", expect=(0, 3), **options).json())
        for words in [*REPORTS, *shows]
    }


def assert_kept(before, after, where=""):
    """All that was there is there, unchanged. An object may have gained members."""
    if isinstance(before, dict):
        for name, value in before.items():
            assert name in after, f"{where}/{name} is gone"
            assert_kept(value, after[name], f"{where}/{name}")
    elif isinstance(before, list):
        assert len(after) == len(before), where
        for place, value in enumerate(before):
            assert_kept(value, after[place], f"{where}/{place}")
    else:
        assert after == before, where


def fill(world, released):
    """Brings about every state with the released program. Returns the commands by id."""

    def run(*words, **options):
        return world.run(*words, program=released, expect=(0, 3), **options)

    steps = {
        "paid": "ok",
        "paid_twice": "ok",
        "declined": "decline",
        "retried": "decline",
        "rejected": "reject",
        "debit": "processing",
        "late": "500_late",
    }
    sent = {name: command(name, runId="december") for name in steps}
    sent["large"] = command("large", 55_000, runId="december")
    sent["paused"] = command("paused", runId="january")
    for name, step in steps.items():
        world.stub.script(name, step)
    world.sql("CREATE TABLE processed_events AS SELECT 'imported' AS event_id")
    run("import")
    run("cancel", "canceled", "--reason", "paid in cash")
    run("pause", "--run", "january")
    run("send", "--run", "december", "--expect", "usd=8:620.00")
    world.publish([*sent.values(), sent["paid"], command("paid", 1), b"\xff not JSON", None])
    run("run", "--drain", *CAPS)
    metadata = {"chargeonce_id": "paid_twice", "chargeonce_ledger": "default"}
    world.stub.insert("cus_paid_twice", 1000, metadata=metadata)
    run("reconcile")

    in_flight = {
        "cut_off": command("cut_off", description="Café & 100% «more»", metadata={"a b": "c=d"}),
        "default_card": command("default_card", paymentMethodId=None, idempotencyKey="own-key"),
    }
    for name in in_flight:
        world.stub.script(name, "charge_hang")
    world.publish(in_flight.values())
    worker = world.start_worker(*CAPS, *SHORT_SESSION, program=released)
    wait_until(lambda: all(world.stub.charges(name) for name in in_flight))
    worker.kill()
    run("retry", "retried", "--payment-method", "pm_new", "--reason", "new card")
    run("pause", "--reason", "upgrading")
    let_time_pass(world, "1 minute")
    world.sql("UPDATE chargeonce.workers SET seen_at = now() - interval '1 minute'")
    return sent | in_flight


def test_a_ledger_with_every_state_is_kept_whole_and_finished(world, released):
    sent = fill(world, released)
    states = world.sql("SELECT unnest(enum_range(NULL::chargeonce.state))::text")
    assert set(world.states()) == {state for (state,) in states}
    rows, reported = stored(world), reports(world, program=released)
    for table in ("history", "dead_letters", "mismatches", "pauses", "run_pauses", "cap_usage"):
        assert rows[table], table

    world.run("migrate")

    assert_kept(rows, stored(world))
    assert_kept(reported, reports(world))
    assert "upgrade chargeonce" in world.drain(program=released, expect=1).stderr

    world.stub.release()
    world.stub.settle("debit")
    world.stub.customer("cus_default_card", payment_method="pm_changed_meanwhile")
    world.sql(
        "UPDATE chargeonce.payments SET due_at = now(), version = version + 1"
        " WHERE due_at IS NOT NULL"
    )
    replays = world.stub.summary()["replays"]
    world.run("resume")
    world.run("resume", "--run", "january", "--yes")
    world.run("release", "large")
    world.run("retry", "declined", "rejected", "--yes")
    world.publish([*sent.values(), command("imported"), command("canceled")])
    world.drain(*CAPS, expect=3)
    # The run's cap counts what the released program charged.
    held = world.sql("SELECT DISTINCT reason FROM chargeonce.payments WHERE state = 'held'")
    assert held == [("cap_run",)]
    world.run("release", "--all", "--yes")
    world.drain(*CAPS, expect=3)

    world.assert_charged(sent.values())
    assert world.states() == {"succeeded": len(sent), "canceled": 1, "imported": 1}
    # The stub replays an answer only to the same request under the same key.
    assert world.stub.summary()["replays"] >= replays + 2
    for name in ("cut_off", "default_card"):
        assert world.stub.requests(name) == {
            "count": 2,
            "keys": [world.stub.charges(name)[0]["key"]],
        }


@pytest.mark.parametrize("scope", [(), ("--run", "december")], ids=["all", "run"])
def test_a_busy_released_worker_stops_and_obeys_a_pause_after_the_migration(world, released, scope):
    in_flight, backlog, later = (commands(4, "slow"), commands(300), commands(50, "later"))
    for sent in in_flight + backlog + later:
        sent["runId"] = "december"
    for sent in in_flight:
        world.stub.script(sent["orderId"], "hang")
    flags = ("--concurrency", "4", "--shutdown-timeout", "1s", *SHORT_SESSION)
    worker = world.start_worker(*flags, program=released)
    world.publish(in_flight)
    wait_for_held_calls(world, 4)
    world.publish(backlog)
    wait_until(lambda: sum(world.states().values()) > 4)

    world.run("migrate")
    world.run("pause", *scope)
    world.stub.release()
    world.publish(later)
    worker.wait_for_log("upgrade chargeonce")
    worker.stop(expect=(0, 1))
    world.assert_charged(in_flight)

    world.run("resume", *scope, "--yes")
    world.drain()
    world.assert_charged(in_flight + backlog + later)


def test_what_a_released_retry_left_payable_is_canceled_before_the_next_attempt(world, released):
    sent = {name: command(name) for name in ("done", "queued", "completed", "stubborn")}
    for name in sent:
        world.stub.script(name, "decline")
    world.publish(sent.values())
    world.drain(program=released)
    world.run("retry", "done", program=released)
    world.drain(program=released)
    world.run("retry", "queued", "completed", "stubborn", "--yes", program=released)
    first = {name: world.stub.payments(name)[0]["stripe_id"] for name in sent}
    assert world.stub.complete(first["completed"])
    world.stub.script_cancel("stubborn", "500", repeat=True)

    world.drain(expect=3)
    assert not world.stub.complete(first["queued"])
    world.run("sync", expect=(0, 3))
    assert not world.stub.complete(first["done"])

    assert world.run("show", "stubborn", "--json").json()["reason"] == "maybe_paid"
    assert world.stub.complete(first["stubborn"])
    world.run("sync", expect=3)
    for name in ("completed", "stubborn"):
        world.run("resolve", name, "--paid", first[name])
    world.assert_charged(sent.values())
    assert world.states() == {"succeeded": 4}
