"""`plan`: it says what workers then do, and changes nothing."""

import json
import os
import time
from contextlib import suppress

from harness import command, commands, wait_until


def usd(count, amount):
    return {"count": count, "amounts": {"usd": amount}}


def plan_file(world, payments, *args, **options):
    lines = "\n".join(p if isinstance(p, str) else json.dumps(p) for p in payments)
    return world.run("plan", "-", *args, stdin=lines, **options)


def test_a_first_plan_needs_no_ledger_or_broker_and_creates_none(world):
    payments = [*commands(39), command("yen", 90000, currency="jpy", paymentMethodId=None)]
    env = {"CHARGEONCE_BROKERS": None, "CHARGEONCE_STRIPE_RATE": 20, "STRIPE_API_KEY": None}
    plan = plan_file(world, payments, "--json", "--top=2", env=env).json()
    assert plan["new"] == {"count": 40, "amounts": {"jpy": 90000, "usd": 39741}}
    assert [payment["id"] for payment in plan["largest"]["usd"]] == ["order_38", "order_37"]
    assert (plan["requests"], plan["duration_ms"]) == (41, 2050)

    text = plan_file(world, payments, env=env).stdout
    assert "397.41 USD" in text
    assert "90,000 JPY" in text
    assert world.sql("SELECT to_regnamespace('chargeonce')") == [(None,)]
    assert not world.stub.requests()


def test_every_row_of_a_file_falls_in_one_class(world):
    world.publish([command("paid", 100, runId="r"), command("changed", 200)])
    world.drain()
    world.run("cancel", "stopped")
    rows = [
        command("paid", 100),
        command("changed", 201),
        command("stopped", 300),
        command("fresh", 400),
        command("fresh", 400),
        command("fresh", 401),
        command("alike", 400, "cus_fresh"),
        "{",
    ]
    plan = plan_file(world, rows, "--json", expect=3).json()
    assert plan["commands"] == 8
    assert plan["new"] == usd(2, 800)
    assert plan["known"] == {"succeeded": usd(1, 100), "canceled": usd(1, 300)}
    assert (plan["repeats"], plan["conflicts"], plan["invalid"]) == (usd(1, 400), usd(2, 602), 1)
    assert [problem["place"] for problem in plan["problems"]] == ["line 2", "line 6", "line 8"]
    assert [(p["id"], p["same_as"]) for p in plan["lookalikes"]["payments"]] == [("alike", "fresh")]

    renumbered = plan_file(world, [command("\x1b[2Jnew", 100, "cus_paid")], "--run=r", expect=None)
    assert "\x1b" not in renumbered.stdout + renumbered.stderr
    renumbered = plan_file(world, [command("new", 100, "cus_paid")], "--run=r", expect=3)
    assert "Doubt like_recent_run" in renumbered.stdout
    assert "like  paid" in renumbered.stdout
    assert "Requests to Stripe: none." in plan_file(world, rows[:1]).stdout
    assert world.states() == {"succeeded": 2, "canceled": 1}


def test_the_backlog_s_plan_is_what_a_worker_then_does(make_world):
    world = make_world(partitions=1)
    earlier = command("earlier", 3000, "cus_busy", runId="r")
    world.publish([earlier])
    world.drain()
    world.run("pause", "--run", "waiting")
    world.configure(
        cap_charge="usd=50",
        cap_customer_day="usd=55",
        cap_run="usd=60",
        cap_day="usd=100",
        max_age="1h",
    )
    stale = world.topic.producer()
    two_hours_ago_ms = int(time.time() - 7200) * 1000
    stale.produce(world.topic.name, json.dumps(command("old", 700)), timestamp=two_hours_ago_ms)
    assert stale.flush(30) == 0
    passing = [command("fits", 3000, runId="r"), command("last", 4000)]
    world.topic.publish_transaction([command("aborted")], abort=True)
    world.publish(
        [
            earlier,
            command("large", 5001),
            command("busy", 2501, "cus_busy"),
            passing[0],
            command("run", 100, runId="r"),
            passing[1],
            command("day", 101),
            command("paused", 900, runId="waiting"),
            None,
            "not json",
        ]
    )

    committed = world.committed()
    plan = world.run("plan", "--json", expect=3).json()
    assert world.committed() == committed
    assert world.states() == {"succeeded": 1}
    assert plan["new"] == usd(2, 7000)
    assert plan["held"] == {
        "too_old": usd(1, 700),
        "run_paused": usd(1, 900),
        "cap_charge": usd(1, 5001),
        "cap_customer_day": usd(1, 2501),
        "cap_run": usd(1, 100),
        "cap_day": usd(1, 101),
    }
    assert plan["known"] == {"succeeded": usd(1, 3000)}
    assert (plan["invalid"], plan["tombstones"]) == (1, 1)

    world.drain(expect=3)
    world.assert_charged([earlier, *passing])
    held = world.sql("SELECT reason, amount FROM chargeonce.payments WHERE state = 'held'")
    assert {reason: usd(1, amount) for reason, amount in held} == plan["held"]
    assert world.run("plan", "--json").json()["commands"] == 0


def test_a_backlog_that_retention_has_cut_is_no_clean_plan(make_world):
    world = make_world(partitions=1)
    world.publish(commands(10))
    world.topic.delete_before({0: 6})
    assert world.run("plan", "--json").json()["new"]["count"] == 4
    assert world.committed() == {}
    world.topic.commit(world.group, {0: 2})
    assert "records were removed" in world.run("plan", expect=1).stderr


def open_when_read(pipe):
    """The named pipe for writing, or None while nobody reads it."""
    with suppress(OSError):
        return os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w")


def test_a_plan_keeps_no_transaction_open_while_it_waits_for_input(world):
    world.run("migrate")
    pipe = world.directory / f"{world.name}.jsonl"
    os.mkfifo(pipe)
    planning = world.spawn("plan", pipe, "--json")
    with wait_until(lambda: open_when_read(pipe), "plan to open its file") as file:
        assert world.sql(
            "SELECT DISTINCT state FROM pg_stat_activity WHERE datname = current_database()"
            " AND backend_type = 'client backend' AND pid <> pg_backend_pid()"
        ) == [("idle",)]
        world.run("cancel", "late")
        file.write(json.dumps(command("late", 100)))

    plan = planning.wait().json()
    assert (plan["new"]["count"], plan["known"]) == (0, {"canceled": usd(1, 100)})
