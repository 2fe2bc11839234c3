"""One policy binds every worker, whatever its own settings are."""

import json

from harness import command, commands, wait_until
from harness.faults import wait_for_held_calls, wait_for_states
from harness.ledger import column


def shown(world):
    return json.loads(world.run("policy", "show", "--json").stdout)


def test_a_cap_binds_what_a_worker_without_caps_has_claimed(make_world):
    world = make_world(partitions=1)
    first, small = command("first", 90000), commands(10, "small")
    world.stub.script("first", "hang")
    world.publish([first, *small, *commands(10, "large", amount=60000)])
    worker = world.start_worker("--concurrency", "1", "--batch-size", "100")
    wait_for_held_calls(world, 1)
    assert world.states()["sending"] > 1

    world.run("policy", "set", "cap-charge=usd=500.00", "--yes", "--reason", "month end")
    world.stub.release()
    wait_for_states(world, succeeded=11, held=10)
    assert column(world, "reason", "large_9") == "cap_charge"
    assert world.sql("SELECT action, subject, note FROM chargeonce.decisions") == [
        ("policy set", "cap-charge=usd=500.00", "month end")
    ]

    world.run("policy", "unset", "cap-charge", "--yes")
    later = command("later", 70000)
    world.publish([later])
    wait_for_states(world, succeeded=12, held=10)
    worker.stop()
    world.assert_charged([first, *small, later])


def test_a_total_counts_what_was_charged_before_the_policy_and_the_lower_cap_holds(world):
    before = commands(3, "before", amount=10000)
    world.publish(before)
    world.drain()
    world.run("policy", "set", "cap-day=usd=400.00", "cap-charge=usd=900", "--yes")
    world.publish([command("fits", 5000), command("own_cap", 9000)])
    world.drain("--cap-charge", "usd=80.00", expect=3)
    world.publish([command("fleets_cap", 6000)])
    world.drain("--cap-day", "usd=9000.00", expect=3)

    world.assert_charged([*before, command("fits", 5000)])
    assert column(world, "reason", "own_cap") == "cap_charge"
    assert column(world, "reason", "fleets_cap") == "cap_day"


def test_plan_obeys_the_policy(world):
    world.run("migrate")
    world.publish([*commands(20), command("large", 60000)])
    world.run("policy", "set", "cap-charge=usd=500", "stripe-rate=2", "--yes")
    plan = world.run("plan", "--stripe-rate", "100", expect=3).stdout
    assert "cap_charge" in plan
    assert "at 2 a second" in plan


def test_show_says_where_workers_differ(world):
    world.run("migrate")
    assert "No policy is set" in world.run("policy", "show").stdout
    world.start_worker("--stripe-rate", "10", "--cap-run", "usd=50")
    world.start_worker("--stripe-rate", "100")
    wait_until(lambda: world.sql("SELECT count(*) FROM chargeonce.workers") == [(2,)])

    def differences():
        return {d["name"]: d["has_effect"] for d in shown(world)["differences"]}

    assert differences() == {"stripe-rate": True, "cap-run=usd": True}
    world.run("policy", "set", "stripe-rate=50", "cap-run=usd=80", "--yes")
    assert differences() == {"stripe-rate": False, "cap-run=usd": True}
    checks = world.run("doctor", "--json", expect=(0, 3)).json()
    assert {c["result"] for c in checks if c["check"] == "policy"} == {"ok", "warning"}
    world.run("policy", "set", "cap-run=usd=40", "--yes")
    assert differences() == {"stripe-rate": False, "cap-run=usd": False}


def test_a_change_touches_only_what_it_names(world):
    world.run("migrate")
    world.run("policy", "set", "cap-run=usd=5", "max-age=48h", "--yes")
    world.run("policy", "set", "cap-run=EUR=7", "cap-run=gbp=8", stdin="y\n")
    world.run("policy", "unset", "cap-run=gbp", "--yes")
    world.run("policy", "unset", "max-age", stdin="n\n", expect=1)
    mistyped = world.run("policy", "set", "max-age=1d", "cap-dya=usd=1", "--yes", expect=2)
    assert "did you mean cap-day?" in mistyped.stderr
    assert shown(world)["policy"] == {"cap-run=eur": "7.00", "cap-run=usd": "5.00", "max-age": "2d"}


def test_nothing_is_sent_under_a_policy_that_cannot_be_read(world):
    worker = world.start_worker()
    world.publish([command("before")])
    wait_for_states(world, succeeded=1)
    world.sql("INSERT INTO chargeonce.policy VALUES ('cap-day=usd', 'lots', now(), 'psql')")
    world.publish([command("after")])
    wait_until(lambda: "cannot read the ledger's policy" in worker.stderr)
    world.assert_charged([command("before")])

    world.run("policy", "unset", "cap-day", "--yes")
    wait_for_states(world, succeeded=2)
    world.assert_charged([command("before"), command("after")])
