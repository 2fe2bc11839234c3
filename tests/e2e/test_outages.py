"""Faults that are not a payment's own stop the line, fail no payment and say what is wrong."""

import pytest

from harness import commands, wait_until
from harness.faults import set_read_only, wait_for_held_calls, wait_for_states
from harness.world import API_KEY


def test_a_store_that_turns_read_only_stops_the_calls(world):
    sent = commands(1000)
    world.publish(sent)
    world.stub.configure(latency_ms=40)
    worker = world.start_worker("--concurrency", "8")
    world.wait_for_charges(100)
    set_read_only(world, True)
    worker.wait_for_log("read-only")
    wait_until(lambda: world.stub.summary()["in_flight"] == 0, "the calls to end")
    called = set(world.stub.requests())
    assert len(called) < 1000
    assert called <= {name for (name,) in world.sql("SELECT id FROM chargeonce.payments")}
    world.stub.configure(latency_ms=0)
    set_read_only(world, False)
    wait_for_states(world, succeeded=1000)
    world.assert_charged(sent)


def test_outcomes_are_kept_while_the_database_is_down(make_world, private_postgres):
    world = make_world(postgres=private_postgres)
    sent = commands(10)
    world.stub.script(None, "charge_hang", repeat=True, payment_method="pm_card_visa")
    world.publish(sent)
    worker = world.start_worker()
    wait_for_held_calls(world, 10)
    private_postgres.crash()
    worker.wait_for_log("line_stopped")
    world.stub.release()
    world.stub.expire_keys()
    private_postgres.start()
    wait_for_states(world, succeeded=10)
    world.assert_charged(sent)
    assert world.stub.summary()["creates"] == 10
    wait_until(lambda: world.lag() == 0, "the offsets")


@pytest.mark.parametrize(("mode", "scope"), [("503", "all"), ("cut", "all"), ("500", "creates")])
def test_a_stripe_outage_leaves_a_handful_in_doubt(world, mode, scope):
    sent = commands(3000)
    worker = world.start_worker("--concurrency", "8")
    worker.wait_for_log("assigned")
    world.stub.outage(mode, scope, after=100)
    world.publish(sent)
    worker.wait_for_log("stripe_down")
    reads = world.stub.summary()["reads"]
    wait_until(lambda: world.stub.summary()["reads"] >= reads + 3, "three probes")
    wait_until(lambda: "sending" not in world.states(), "the unsent to be given back")
    states = world.states()
    assert 0 < states["unknown"] <= 24
    assert set(states) <= {"succeeded", "unknown", "queued"}
    world.stub.recover()
    wait_for_states(world, succeeded=3000)
    world.assert_charged(sent)
    assert worker.stderr.count("stripe_down") == 1


def test_a_worker_that_starts_in_an_outage_waits_for_stripe(world):
    sent = commands(10)
    world.publish(sent)
    world.stub.outage("503")
    worker = world.spawn("run", "--drain")
    worker.wait_for_log("line_stopped")
    world.stub.recover()
    worker.wait()
    world.assert_charged(sent)


def test_a_key_that_goes_bad_fails_no_payment(world):
    sent = commands(200)
    worker = world.start_worker()
    worker.wait_for_log("assigned")
    world.stub.api_key(API_KEY, "invalid")
    world.publish(sent)
    worker.wait_for_log("stripe_key_refused")
    wait_until(lambda: set(world.states()) == {"queued"}, "the payments to be given back")
    world.stub.api_key(API_KEY, "full")
    wait_for_states(world, succeeded=200)
    world.assert_charged(sent)


def test_a_bad_key_at_the_start_is_one_line(world):
    world.publish(commands(1))
    world.stub.api_key(API_KEY, "invalid")
    (line,) = world.run("run", expect=1).stderr.splitlines()
    assert "key" in line
    assert API_KEY not in line
    world.assert_nothing_charged()


def test_a_ledger_refuses_another_mode_or_account(world):
    first = commands(1)
    world.publish(first)
    world.drain()
    world.publish(commands(5, start=1))
    live = world.drain(env={"STRIPE_API_KEY": "sk_live_notReallyLive"}, expect=1)
    assert "bound to Stripe's test mode" in live.stderr
    world.stub.configure(account_id="acct_other")
    assert "belongs to acct_other" in world.drain(expect=1).stderr
    world.assert_charged(first)


def test_a_long_run_of_one_rejection_pauses_until_resume(make_world):
    world = make_world(partitions=1)
    good = commands(10)
    world.stub.script(None, "reject", repeat=True, payment_method="pm_wrong")
    world.publish(commands(1900, prefix="bad", paymentMethodId="pm_wrong") + good)
    world.configure(batch_size=50)
    assert "1000 payments were rejected in a row" in world.drain(expect=3).stderr
    assert 1000 <= world.states()["rejected"] < 1900
    world.drain(expect=3)
    world.assert_nothing_charged()
    world.run("resume")
    world.drain()
    world.assert_charged(good)


def test_a_long_run_of_one_dead_letter_pauses_a_running_worker_until_resume(make_world):
    world = make_world(partitions=1)
    good = commands(10)
    worker = world.start_worker()
    world.publish(commands(1000, prefix="bad", currency=None))
    worker.wait_for_log("1000 records became dead letters in a row")
    world.publish(good)
    wait_until(lambda: world.topic.members(world.group) == [], "the worker to leave the group")
    world.assert_nothing_charged()
    world.run("resume")
    wait_for_states(world, succeeded=10)
    world.assert_charged(good)


def test_declines_never_pause(world):
    good = commands(1)
    world.publish(commands(1500, prefix="poor", paymentMethodId="pm_card_chargeDeclined") + good)
    world.drain()
    assert world.states() == {"declined": 1500, "succeeded": 1}
    world.assert_charged(good)
