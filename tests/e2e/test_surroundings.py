"""What a shell or a supervisor does to the program: hang-ups and closed streams."""

import signal
from pathlib import Path

from harness import commands
from harness.faults import wait_for_held_calls, wait_for_states
from harness.paths import CHARGEONCE


def test_a_hang_up_lets_the_calls_in_flight_finish(world):
    sent = commands(3)
    world.stub.script(None, "hang", repeat=True, payment_method="pm_card_visa")
    world.publish(sent)
    worker = world.start_worker()
    wait_for_held_calls(world, 3)

    worker.signal(signal.SIGHUP)
    worker.wait_for_log("stopping")
    worker.signal(signal.SIGHUP)  # the shell's, after the terminal's
    world.stub.release()

    worker.wait()
    assert world.states() == {"succeeded": 3}
    world.assert_charged(sent)


def test_a_hang_up_stops_the_relay_in_good_order(world):
    world.run("relay", "--install")
    relay = world.spawn("relay")
    relay.wait_for_log("relay_started")
    relay.signal(signal.SIGHUP)
    assert "relay_stopped" in relay.wait().stderr


def test_nohup_outlasts_a_hang_up(world):
    world.run("relay", "--install")
    worker, relay = (world.spawn(CHARGEONCE, name, program="nohup") for name in ("run", "relay"))
    for process, event in ((worker, "assigned"), (relay, "relay_started")):
        process.wait_for_log(event)
        process.signal(signal.SIGHUP)
    world.sql(
        "INSERT INTO chargeonce_outbox (order_id, customer_id, amount_cents, currency)"
        " VALUES ('order', 'cus_1', 1000, 'usd')"
    )
    wait_for_states(world, succeeded=1)
    assert worker.running
    assert relay.running


def test_no_connection_takes_the_place_of_a_closed_stream(world):
    world.publish(commands(3))
    worker = world.spawn("-c", 'exec "$0" run <&- >&- 2>&-', CHARGEONCE, program="sh")
    wait_for_states(world, succeeded=3)
    streams = [Path(f"/proc/{worker.pid}/fd/{number}").readlink() for number in range(3)]
    assert streams == [Path("/dev/null")] * 3

    export = world.run("-c", 'exec "$0" export >&-', CHARGEONCE, program="sh", expect=1)
    assert "cannot write to standard output" in export.stderr
