"""`wait`, and what people see while a command works."""

import json
from pathlib import Path

from harness import commands
from harness.console import send
from harness.faults import wait_for_states
from harness.terminal import at_terminal


def test_a_worker_shows_rate_lag_and_time_left(world):
    world.publish(commands(500))
    with at_terminal(world, "run", "--stripe-rate", "50") as terminal:
        terminal.wait_for(r"/s \| lag .* left")
        assert '"level"' not in terminal.written


def test_wait_shows_a_bar_and_ends_with_the_last_payment(world):
    sent = commands(20)
    world.stub.script("order_0", {"do": "hang", "ms": 600_000})
    send(world, "dec", sent)
    world.start_worker()
    with at_terminal(world, "wait", "--run=dec") as terminal:
        terminal.wait_for(r"\[#{19}\.\] 1 to go")
        world.stub.release()
        assert terminal.finish() == 0
        assert "The books are closed" in terminal.screen
        assert "to go" not in terminal.screen
    world.assert_charged(sent)


def test_wait_starts_no_worker_and_says_that_none_runs(world):
    send(world, "dec", commands(3))
    assert "no worker runs" in world.run("wait", "--run=dec", "--patience=1s", expect=3).stdout
    world.assert_nothing_charged()
    assert (
        'no payment of run "dez"'
        in world.run("wait", "--run=dez", "--patience=1s", expect=3).stderr
    )


def test_wait_covers_a_backlog_and_refunds_but_not_what_waits_for_others(world):
    sent = commands(30)
    world.run("migrate")
    world.stub.script("order_0", "processing")
    world.publish(sent)
    waiting = world.spawn("wait", "--json")
    world.start_worker("--stripe-rate=30")
    assert waiting.wait().json()["states"]["succeeded"]["count"] == 29

    world.run("refund", "order_1", "--yes")
    world.run("wait", env={"CHARGEONCE_BROKERS": None})
    assert world.stub.summary()["refunded"] == {"usd": 1001}

    world.run("pause")
    world.publish(commands(1, "later"))
    assert "paused" in world.run("wait", "--patience=1h", expect=3).stdout


def test_wait_gives_up_on_a_payment_that_stays_unknown(world):
    world.stub.script("order_0", "500")
    send(world, "dec", commands(2))
    world.start_worker()
    wait_for_states(world, succeeded=1, unknown=1)
    assert "Unknown: 1" in world.run("wait", "--run=dec", "--patience=500ms", expect=3).stdout


def test_any_slow_command_shows_that_it_works_and_leaves_only_its_output(world):
    world.publish(commands(3))
    world.drain()
    with world.connect(autocommit=False) as locker:
        locker.execute("LOCK chargeonce.payments")
        with at_terminal(world, "export") as terminal:
            terminal.wait_for(r"\ds  Working")
            locker.rollback()
            assert terminal.finish() == 0
            assert terminal.screen.splitlines() == world.run("export").stdout.splitlines()


def test_sync_counts_what_it_has_read(world):
    world.publish(commands(3))
    world.drain()
    world.stub.configure(latency_ms=600)
    with at_terminal(world, "sync") as terminal:
        terminal.wait_for(r"\ds  Pages read from Stripe: \d")
        world.stub.configure(latency_ms=0)
        assert terminal.finish() == 0
        assert "Pages" not in terminal.screen


def test_a_failed_write_beside_the_progress_line_names_its_own_cause(world):
    world.publish(commands(200))
    world.drain()
    with Path("/dev/full").open("w") as full, at_terminal(world, "export", stdout=full) as terminal:
        assert terminal.finish() == 1
        assert "No space left on device" in terminal.screen


def test_only_a_service_logs_json(world):
    unset = {"CHARGEONCE_LOG_FORMAT": None}
    world.publish(commands(1))
    lines = world.drain("--key-window=23h59m", env=unset).stderr.splitlines()
    assert "key_window_shortened" in [json.loads(line)["event"] for line in lines]
    said = world.run("reconcile", "--key-window=23h59m", env=unset).stderr
    assert said.startswith("warning: --key-window is shortened")
    assert "{" not in said


def test_wait_does_not_call_a_topic_that_it_cannot_see_caught_up(world):
    world.run("migrate")
    world.publish(commands(5))
    for env in ({"CHARGEONCE_BROKERS": None}, {"CHARGEONCE_TOPIC": "absent"}):
        world.run("wait", "--patience=500ms", env=env, expect=3)


def test_wait_gives_up_on_a_lost_payment_among_other_runs(world):
    world.run("send", "--run=dec", "--expect=usd=1:10.00")
    world.stub.script("order_0", {"do": "hang", "ms": 600_000})
    world.publish(commands(5))
    world.start_worker()
    wait_for_states(world, succeeded=4, sending=1)
    assert "Not yet read: 1" in world.run("wait", "--run=dec", "--patience=500ms", expect=3).stdout
