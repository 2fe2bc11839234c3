"""Workers retry soft declines by the policy's schedule, and nothing else."""

import json

import pytest

from harness import command, commands, wait_until
from harness.backup import dump
from harness.faults import wait_for_held_calls, wait_for_states
from harness.ledger import column, let_time_pass, state_of


@pytest.fixture
def world(make_world):
    world = make_world(partitions=1)
    world.run("migrate")
    return world


def declined(code, **more):
    return {"do": "decline", "decline_code": code, **more}


SOFT = declined("insufficient_funds")


def schedule(world, waits):
    world.run("policy", "set", f"retry-after={waits}", "--yes")


def let_days_pass(world, days):
    world.sql("UPDATE chargeonce.retries SET due_at = due_at - %s * interval '1 day'", days)


def stages(world):
    return dict(world.sql("SELECT id, stage FROM chargeonce.collection"))


def tries(world):
    return {name: found["count"] for name, found in world.stub.requests().items()}


def test_soft_declines_are_retried_after_each_wait_and_others_never(world):
    results = world.create_topic("_results")
    world.configure(results_topic=results.name)
    schedule(world, "1d,3d")
    scripts = {
        "recovers": [SOFT, SOFT],
        "never_pays": [SOFT] * 9,
        "stolen": [declined("stolen_card")],
        "needs_customer": [declined("authentication_required")],
        "advised": [declined("insufficient_funds", advice_code="do_not_try_again")],
        "invalid": ["reject"],
    }
    for name, steps in scripts.items():
        world.stub.script(name, *steps)
    world.publish([command(name) for name in scripts])
    world.drain()
    for days, count in ((0.9, 1), (0.1, 2), (2.9, 2), (0.1, 3), (90, 3)):
        let_days_pass(world, days)
        world.drain()
        assert tries(world) == dict.fromkeys(scripts, 1) | {"recovers": count, "never_pays": count}

    world.assert_charged([command("recovers")])
    statuses = [payment["status"] for payment in world.stub.payments("never_pays")]
    assert statuses == ["canceled", "canceled", "declined"]
    assert stages(world) == {
        "recovers": "recovered",
        "never_pays": "given_up",
        "invalid": "not_scheduled",
    } | dict.fromkeys(("stolen", "needs_customer", "advised"), "waiting_for_customer")

    values = [message.value() for message in results.read()]
    events = [e for e in map(json.loads, values) if e["paymentId"] == "never_pays"]
    failures = [event for event in events if event["state"] == "declined"]
    assert [event["collection"] for event in failures] == ["scheduled", "scheduled", "given_up"]
    assert failures[0]["nextRetryAt"] > failures[0]["at"]
    assert (failures[2]["nextRetryAt"], failures[2]["paymentMethodId"]) == (None, "pm_card_visa")
    assert {event["actor"] for event in events if event["state"] == "queued"} == {"schedule"}


def test_a_new_default_card_is_tried_whenever_it_comes(world):
    schedule(world, "1d")
    stolen = declined("stolen_card")
    scripts = {"earlier": [stolen], "hard": [stolen], "same": [stolen], "open": [SOFT, stolen]}
    for name, steps in (scripts | {"named": [stolen]}).items():
        world.stub.script(name, *steps)
    world.stub.customer("cus_no_card", "no_method")
    sent = {name: command(name, paymentMethodId=None) for name in [*scripts, "no_card"]}
    world.publish([*sent.values(), command("named")])
    world.drain()
    world.sql("DELETE FROM chargeonce.retries WHERE payment_id = 'earlier'")
    world.stub.customer("cus_same", payment_method="pm_for_a_moment")
    world.stub.customer("cus_same", payment_method=column(world, "used_method", "same"))
    let_days_pass(world, 1)
    world.run("sync")
    assert state_of(world, "open") == "queued"

    for name in ("earlier", "hard", "open", "no_card", "named"):
        world.stub.customer(f"cus_{name}", payment_method="pm_new")
    world.run("sync")
    let_time_pass(world, "1 hour")
    world.run("retry", "earlier", "--schedule")
    for _ in range(2):
        world.drain()

    world.assert_charged([each for name, each in sent.items() if name != "same"])
    assert {charge["payment_method"] for charge in world.stub.charges()} == {"pm_new"}
    assert (tries(world)["same"], tries(world)["named"], tries(world)["open"]) == (1, 1, 3)


def test_the_application_hears_of_a_retry_that_is_not_made_and_nobody_of_a_secret(world):
    results = world.create_topic("_results")
    world.configure(results_topic=results.name, log_level="debug")
    schedule(world, "1d")
    world.stub.script("order", SOFT)
    world.publish([command("order", paymentMethodId=None)])
    runs = [world.drain()]
    world.stub.customer("cus_order", "no_method")
    let_days_pass(world, 1)
    runs += [world.run("sync"), world.run("show", "order", "--json"), world.drain()]
    runs += [world.run("close", "order", "--as", "written-off"), world.run("reconcile")]

    values = [message.value() for message in results.read()]
    first, second = map(json.loads, values)
    assert (first["collection"], second["collection"]) == ("scheduled", "waiting_for_customer")
    assert (second["state"], second["attempt"], second["nextRetryAt"]) == ("declined", 1, None)
    assert second["version"] > first["version"]
    assert "no default payment method" in second["detail"]
    assert "--force" not in second["detail"]
    assert "_secret" not in str([values, dump(world), [(r.stdout, r.stderr) for r in runs]])


def test_a_disputed_debit_keeps_the_schedule_off_its_mandate(world):
    schedule(world, "1d")
    customers = ("disputed", "returned", "card")
    paid = [command(f"{name}_nov", 900, f"cus_{name}") for name in customers]
    unpaid = [command(name, 1000, f"cus_{name}") for name in customers]
    for name in customers:
        world.stub.script(f"{name}_nov", "ok" if name == "card" else "processing")
        world.stub.script(name, SOFT)
    world.publish(paid + unpaid)
    world.drain()
    world.stub.settle()
    world.stub.dispute("disputed_nov")
    world.stub.dispute("card_nov")
    world.stub.return_debit("returned_nov")
    world.run("sync")
    let_days_pass(world, 1)
    world.drain(expect=(0, 3))

    world.assert_charged([*paid, unpaid[2]])
    assert stages(world) == {"card": "recovered"} | dict.fromkeys(
        ("disputed", "returned"), "waiting_for_customer"
    )


def test_two_running_workers_make_each_retry_once(make_world):
    world = make_world(partitions=2)
    world.run("migrate")
    workers = [world.start_worker(), world.start_worker()]
    schedule(world, "100ms")
    sent = commands(80, paymentMethodId=None)
    for each in sent:
        world.stub.script(each["orderId"], SOFT)
    world.publish(sent)
    wait_for_states(world, succeeded=80)
    for worker in workers:
        worker.stop()
    world.assert_charged(sent)
    assert set(tries(world).values()) == {2}
    assert world.sql("SELECT payment_id FROM chargeonce.retries") == []


def test_earlier_declines_join_only_when_asked_and_unset_ends_the_schedule(world):
    sent = [command("asked", runId="nov"), command("left", runId="oct")]
    for each in sent:
        world.stub.script(each["orderId"], SOFT, SOFT)
    world.publish(sent)
    world.drain()
    assert "policy set" in world.run("retry", "asked", "--schedule", expect=1).stderr
    schedule(world, "1ms,1d")
    assert "1 payment" in world.run("retry", "--schedule", "--run", "nov", "--yes").stdout
    world.run("sync")
    assert world.states() == {"queued": 1, "declined": 1}
    world.drain()
    assert "0 payments" in world.run("retry", "--schedule", "--run", "nov", "--yes").stdout
    assert stages(world) == {"asked": "scheduled", "left": "not_scheduled"}

    let_days_pass(world, 2)
    world.run("policy", "unset", "retry-after", "--yes")
    world.drain()
    schedule(world, "1ms")
    world.drain()
    assert tries(world) == {"asked": 2, "left": 1}
    assert set(stages(world).values()) == {"not_scheduled"}


@pytest.mark.parametrize("words", ["policy unset retry-after --yes", "reconcile --adopt"])
def test_a_retry_under_way_is_not_made_once_it_is_off_the_schedule(world, words):
    schedule(world, "1d")
    world.stub.script("order", SOFT)
    world.publish([command("order")])
    world.drain()
    let_days_pass(world, 1)
    world.stub.script_cancel("order", "hang")
    sync = world.spawn("sync")
    wait_for_held_calls(world, 1)
    world.run(*words.split())
    world.stub.release()
    sync.wait((0, 3))
    assert state_of(world, "order") == "declined"


def test_a_due_retry_obeys_pauses_caps_close_and_other_payments(world):
    schedule(world, "1d")
    names = ("paused", "canceled", "capped", "closed", "completed", "by_link", "plain")
    sent = {name: command(name, 60000 if name == "capped" else 1000, runId=name) for name in names}
    for name in names:
        world.stub.script(name, SOFT)
    world.publish(sent.values())
    world.drain()
    let_days_pass(world, 1)
    world.run("pause", "--run", "paused")
    world.run("cancel", "--run", "canceled", "--yes")
    world.run("policy", "set", "cap-charge=usd=500", "--yes")
    world.run("close", "closed", "--as", "paid-elsewhere")
    assert world.stub.complete("completed")
    world.stub.insert("cus_by_link", 1000)
    world.drain(expect=3)

    world.assert_charged([sent["completed"], sent["plain"]])
    assert [state_of(world, name) for name in names] == [
        *("declined", "declined", "held", "canceled", "succeeded", "held", "succeeded")
    ]
    assert column(world, "reason", "by_link") == "maybe_paid"
    assert stages(world)["canceled"] == "not_scheduled"
    world.run("resume", "--run", "paused", "--yes")
    world.drain(expect=3)
    world.assert_charged([sent["completed"], sent["plain"], sent["paused"]])


def test_a_retry_that_stripe_cannot_clear_waits_and_is_not_lost(world):
    schedule(world, "1d")
    world.stub.script("order", SOFT)
    world.publish([command("order")])
    world.drain()
    let_days_pass(world, 1)
    world.stub.outage("403", scope="cancels")
    assert "cannot cancel" in world.run("sync", expect=1).stderr
    assert stages(world) == {"order": "scheduled"}
    world.stub.recover()
    world.drain()
    world.assert_charged([command("order")])


def test_a_restore_takes_payments_off_the_schedule(world):
    schedule(world, "1d")
    world.stub.script("order", SOFT)
    world.publish([command("order")])
    world.drain()
    world.run("reconcile", "--adopt")
    assert stages(world) == {"order": "not_scheduled"}


def test_status_does_not_hide_a_retry_that_nobody_makes(world):
    def charging(*scope, expect):
        return world.run("status", "--json", *scope, expect=expect).json()["charging"]["state"]

    schedule(world, "1d")
    world.stub.script("order", SOFT)
    (world.directory / "run.jsonl").write_text(json.dumps(command("order")))
    world.run("send", "run.jsonl", "--run", "r")
    world.drain()
    assert charging("--run", "r", expect=0) == "idle"
    let_days_pass(world, 2)
    assert charging(expect=3) == charging("--run", "r", expect=3) == "no_worker"

    world.stub.script_cancel("order", "500", repeat=True)
    world.start_worker().wait_for_log("could still pay")
    wait_until(lambda: charging(expect=(0, 3)) == "not_moving", "the verdict")
    world.assert_nothing_charged()
