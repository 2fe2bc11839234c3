"""Kafka batches in, each payment charged once."""

import signal

import pytest

from harness import command, commands, wait_until
from harness.faults import SHORT_SESSION, refused_writes, wait_for_held_calls, wait_for_states


@pytest.mark.parametrize(("api", "prefix"), [("payment-intents", "pi_"), ("charges", "ch_")])
def test_commands_published_twice_by_kcat_are_charged_once(world, api, prefix):
    sent = commands(2000)
    world.topic.kcat(sent + sent[::10])
    world.drain("--stripe-api", api)
    world.assert_charged(sent)
    assert world.stub.summary()["creates"] == 2000
    assert world.stub.charges("order_7")[0]["stripe_id"].startswith(prefix)
    assert world.lag() == 0
    assert world.sql("SELECT count FROM chargeonce.tallies WHERE name = 'duplicates'") == [(200,)]


def test_the_key_and_metadata_are_those_of_the_contract(world):
    world.publish([command("order_1", 4999, "cus_1"), command("own", idempotencyKey="theirs-1")])
    world.drain("--ledger-name", "eu")
    charge = world.stub.charges("order_1")[0]
    assert charge["key"] == "kb_fcea6c66d143592df76ebbd9df60328887642892"
    assert charge["metadata"] == {
        "chargeonce_id": "order_1",
        "chargeonce_attempt": "1",
        "chargeonce_ledger": "eu",
    }
    assert world.stub.charges("own")[0]["key"] == "theirs-1"


def test_a_transactional_topic_ends_at_lag_0_without_its_aborted_records(world):
    first, second = commands(100), commands(100, start=100)
    world.topic.publish_transaction(first + first[:10])
    world.topic.publish_transaction(commands(50, prefix="aborted"), abort=True)
    world.topic.publish_transaction(second)
    world.topic.publish_transaction(commands(50, prefix="aborted_last"), abort=True)
    world.drain()
    world.assert_charged(first + second)
    assert world.lag() == 0


def test_the_offset_never_passes_a_charge_that_the_ledger_failed_to_record(make_world):
    world = make_world(partitions=1)
    sent = commands(5)
    world.run("migrate")
    world.publish(sent)
    world.stub.script("order_2", "charge_hang")
    with refused_writes(world, "payments", "UPDATE", "new.id = 'order_2'"):
        worker = world.start_worker(*SHORT_SESSION)
        wait_for_states(world, succeeded=4, sending=1)
        wait_until(lambda: world.committed() == {0: 2}, "the first two to be committed")
        world.stub.release()
        worker.wait_for_log("refused by the test")
        wait_until(lambda: world.topic.members(world.group) == [], "the worker to leave")
        assert world.committed() == {0: 2}
        worker.kill()
    world.drain()
    world.assert_charged(sent)
    calls = {name: seen["count"] for name, seen in world.stub.requests().items()}
    assert calls == {"order_0": 1, "order_1": 1, "order_2": 2, "order_3": 1, "order_4": 1}
    assert world.states() == {"succeeded": 5}
    assert world.committed() == {0: 5}


def test_a_row_that_the_ledger_refuses_does_not_keep_the_other_outcomes_out(world):
    sent = commands(5)
    world.run("migrate")
    world.publish(sent)
    world.stub.configure(latency_ms=200)
    with refused_writes(world, "payments", "UPDATE", "new.id = 'order_2'"):
        world.start_worker()
        wait_for_states(world, succeeded=4, sending=1)
    wait_for_states(world, succeeded=5)
    world.assert_charged(sent)
    assert world.stub.summary()["creates"] == 5


def test_after_a_kill_no_recorded_payment_is_sent_again(world):
    sent = commands(3000)
    world.publish(sent)
    world.stub.configure(latency_ms=30)
    worker = world.start_worker(*SHORT_SESSION)
    world.wait_for_charges(1000)
    worker.kill()
    recorded = world.sql("SELECT id FROM chargeonce.payments WHERE state = 'succeeded'")
    assert 0 < len(recorded) < 3000
    assert world.states()["sending"] > 0
    world.drain()
    world.assert_charged(sent)
    requests = world.stub.requests()
    assert {requests[name]["count"] for (name,) in recorded} == {1}
    assert world.states() == {"succeeded": 3000}


def test_a_replay_under_a_new_group_sends_nothing(world):
    sent = commands(1000)
    world.publish([*sent, command("refused", paymentMethodId="pm_card_chargeDeclined")])
    world.drain()
    world.drain("--group", "again-" + world.group)
    world.assert_charged(sent)
    assert world.stub.summary()["creates"] == 1001
    assert world.topic.lag("again-" + world.group) == 0


def test_a_month_run_again_with_fresh_event_ids_charges_nothing(world):
    month = [command(f"order_{n}", eventId=f"first_{n}") for n in range(50)]
    alike = [command("alike_a", 700, "cus_same"), command("alike_b", 700, "cus_same")]
    world.publish(month + alike)
    world.drain()
    world.stub.expire_keys()
    world.publish([value | {"eventId": "second_" + value["orderId"]} for value in month])
    world.drain()
    world.assert_charged(month + alike)
    assert world.stub.summary()["creates"] == 52


def test_a_command_without_a_method_takes_the_customers_default(world):
    world.stub.customer("cus_modern", "default", "pm_modern")
    world.stub.customer("cus_legacy", "source_only", "card_legacy")
    for state in ("no_method", "deleted", "missing"):
        world.stub.customer(f"cus_{state}", state)
    names = ("modern", "legacy", "no_method", "deleted", "missing")
    world.publish([command(name, paymentMethodId=None) for name in names])
    world.drain()
    methods = {charge["id"]: charge["payment_method"] for charge in world.stub.charges()}
    assert methods == {"modern": "pm_modern", "legacy": "card_legacy"}
    assert dict(
        world.sql("SELECT id, reason FROM chargeonce.payments WHERE state = 'rejected'")
    ) == {
        "no_method": "no_payment_method",
        "deleted": "customer_missing",
        "missing": "customer_missing",
    }


def test_one_customer_has_one_call_at_a_time(world):
    sent = commands(30, customer="cus_busy")
    world.stub.configure(latency_ms=10)
    world.publish(sent)
    world.drain()
    world.assert_charged(sent)
    assert world.stub.summary()["peak_in_flight"] == 1


def test_sigterm_records_the_calls_in_flight_and_commits_no_more(make_world):
    world = make_world(partitions=1)
    sent = commands(200)
    world.publish(sent)
    world.stub.script(None, "hang", repeat=True, payment_method="pm_card_visa")
    worker = world.start_worker("--concurrency", "4")
    wait_for_held_calls(world, 4)
    worker.signal(signal.SIGTERM)
    worker.wait_for_log("stopping")
    world.stub.script(None, "ok", payment_method="pm_card_visa")
    world.stub.release()
    worker.wait()
    world.assert_charged(sent[:4])
    states = world.states()
    assert states.pop("succeeded") == 4
    assert set(states) <= {"queued"}
    assert world.committed() == {0: 4 + states.get("queued", 0)}
    world.drain()
    world.assert_charged(sent)


def test_a_call_that_outlasts_the_shutdown_deadline_is_left_to_the_next_worker(world):
    sent = commands(1)
    world.publish(sent)
    world.stub.script("order_0", "charge_hang")
    worker = world.start_worker("--shutdown-timeout", "200ms")
    wait_for_held_calls(world, 1)
    assert "none is lost" in worker.stop(expect=1).stderr
    assert world.states() == {"unknown": 1}
    world.stub.release()
    world.drain()
    world.assert_charged(sent)
    assert world.states() == {"succeeded": 1}


def test_a_drain_that_a_signal_ends_does_not_claim_to_be_done(world):
    world.publish(commands(500))
    worker = world.spawn("run", "--drain", "--stripe-rate", "10")
    world.wait_for_charges(1)
    assert "Stopped before the end" in worker.stop(expect=3).stdout


def test_workers_that_start_together_on_an_empty_database_all_run(world):
    sent = commands(400)
    world.publish(sent)
    for worker in [world.spawn("run", "--drain") for _ in range(4)]:
        worker.wait()
    world.assert_charged(sent)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--topic", "absent-topic"), 'no topic "absent-topic"'),
        (("--database", "dbname=absent"), "cannot connect to PostgreSQL"),
    ],
)
def test_a_wrong_setting_ends_the_worker_with_one_line(world, flags, words):
    (line,) = world.run("run", *flags, expect=1).stderr.splitlines()
    assert words in line
