"""What status, plan and audit say when charging is held up, and what status says of the money."""

import csv
import io
import re

import pytest

from harness import command, commands, wait_until
from harness.faults import wait_for_states
from harness.ledger import column, insert, insert_payment
from harness.monitoring import get, watched_worker
from harness.world import API_KEY


def status(world, *flags):
    return world.run("status", "--json", *flags, expect=(0, 3)).json()


def wait_for_stop(world, state):
    """Returns the first line, once status has shown the state and exited 3."""
    wait_until(lambda: status(world)["charging"]["state"] == state, state)
    report = world.run("status", "--json", expect=3).json()
    assert report["charging"]["stuck"]
    assert report["charging"]["since"] <= report["at"]
    text = world.run("status", expect=3).stdout
    assert "Nothing needs a person" not in text
    return text.splitlines()[0]


def lines(process):
    return {" ".join(line.split()) for line in process.stdout.splitlines()}


def usd(count, amount):
    return {"count": count, "amounts": {"usd": amount}}


@pytest.mark.parametrize(
    ("state", "words", "cause", "cure"),
    [
        (
            "key_refused",
            "key is refused",
            lambda stub: stub.api_key(API_KEY, "invalid"),
            lambda stub: stub.api_key(API_KEY, "full"),
        ),
        (
            "stripe_down",
            "Stripe is down",
            lambda stub: stub.outage("503"),
            lambda stub: stub.recover(),
        ),
        (
            "account_disabled",
            "does not let the account charge",
            lambda stub: stub.configure(charges_enabled=False),
            lambda stub: stub.configure(charges_enabled=True),
        ),
    ],
    ids=["key", "outage", "account"],
)
def test_the_first_line_names_what_stops_a_worker(world, state, words, cause, cure):
    _, address = watched_worker(world)
    cause(world.stub)
    sent = commands(30)
    world.publish(sent)
    assert words in wait_for_stop(world, state)
    assert f'chargeonce_trouble{{cause="{state}"}} 1' in get(address, "/metrics")[1]
    assert "rejected" not in world.states()

    cure(world.stub)
    wait_for_states(world, succeeded=30)
    wait_until(lambda: status(world)["charging"]["state"] == "idle", "the trouble to end")
    world.run("status")
    world.assert_charged(sent)


def test_an_account_that_may_not_charge_uses_up_no_payment(world):
    world.stub.configure(charges_enabled=False)
    sent = commands(5)
    world.publish(sent)
    assert "charges_enabled" in world.drain(expect=1).stderr
    assert "charges_enabled" in world.run("doctor", expect=1).stdout
    world.start_worker()
    assert "charges_enabled" in wait_for_stop(world, "account_disabled")
    assert world.states() == {}
    world.stub.configure(charges_enabled=True)
    wait_for_states(world, succeeded=5)
    world.assert_charged(sent)


def test_a_worker_that_failed_to_start_or_gets_nowhere_is_named(world):
    world.run("migrate")
    world.publish(commands(1))
    insert_payment(world, "earlier")
    assert "no worker" in wait_for_stop(world, "no_worker")
    world.stub.api_key(API_KEY, "invalid")
    world.drain(expect=1)
    world.sql("UPDATE chargeonce.workers SET seen_at = '2001-01-01'")
    assert "start `chargeonce run` again" in wait_for_stop(world, "key_refused")

    insert(world, "workers", id=1, name="w", lag=1, lag_since="now", seen_at="2999-01-01")
    assert world.run("status").stdout.startswith("Charging is going on.")
    world.sql("UPDATE chargeonce.workers SET lag_since = '2001-01-01'")
    assert "since 2001-01-01" in wait_for_stop(world, "not_moving")


def test_a_stalled_database_and_a_pause_are_named(world):
    watched_worker(world)
    sent = commands(3)
    with world.connect(autocommit=False) as rival:
        rival.execute("LOCK chargeonce.payments IN EXCLUSIVE MODE")
        world.publish(sent)
        assert "database is stalled" in wait_for_stop(world, "database_stalled")
    wait_for_states(world, succeeded=3)
    with world.connect(autocommit=False) as rival:
        rival.execute("LOCK chargeonce.payments")
        assert f"process {rival.info.backend_pid} locks" in world.run("status", expect=3).stdout
    world.run("pause")
    assert "paused" in world.run("status", expect=3).stdout.splitlines()[0]
    world.assert_charged(sent)


def test_unread_records_differing_workers_and_a_payment_that_awaits_its_customer(world):
    rows = "".join(f"{name},cus_{name},100,usd\n" for name in "abc")
    world.run("send", "-", "--run=r", stdin="orderId,customerId,amountCents,currency\n" + rows)
    text = world.run("status", "--run=r", expect=3).stdout
    assert "+ not yet read" in text
    assert "never received" not in text.lower()

    world.stub.script("a", {"do": "processing", "status": "requires_action"})
    for rate in ("50", "60"):
        world.start_worker("--stripe-rate", rate)
    wait_until(lambda: status(world)["differences"], "both workers")
    assert "stripe-rate" in world.run("status", expect=(0, 3)).stdout
    wait_until(lambda: (column(world, "checks", "a") or 0) >= 2, "a poll")
    assert column(world, "reason", "a") == "requires_action"


def test_a_run_that_is_nearly_all_rejected_needs_a_person_and_shows_stripes_message(world):
    sent = commands(10, runId="r")
    for each in sent[1:]:
        world.stub.script(each["orderId"], {"do": "reject", "code": ""}, repeat=True)
    world.publish(sent)
    world.drain()
    world.assert_charged(sent[:1])
    for flags in ([], ["--run=r"]):
        report = world.run("status", *flags, expect=3)
        assert "http_400 9 The request is not valid." in lines(report)
        assert "of run r were rejected: 9 of 10" in report.stdout
    world.run("close", "--run=r", "--as=written-off", "--yes")
    world.run("status")


def test_plan_and_audit_say_what_an_open_transaction_hides(make_world):
    world = make_world(partitions=1, config={"cleanup.policy": "compact"})
    rows = "orderId,customerId,amountCents,currency\na,cus_a,100,usd\n"
    assert "is compacted" in world.run("send", "-", "--yes", stdin=rows, expect=3).stdout
    assert world.lag() == 0
    world.run("send", "-", "--accept", "compacted_topic", stdin=rows)
    world.drain()
    producer = world.topic.producer(transactional_id=world.name)
    producer.init_transactions(60)
    producer.begin_transaction()
    world.publish(commands(2), producer=producer)
    plan, audit = world.spawn("plan", "--json"), world.spawn("audit")
    assert plan.wait(3).json()["hidden_records"] == 2
    assert "open transaction" in audit.wait(3).stdout
    producer.commit_transaction(60)
    wait_until(lambda: world.run("plan", "--json", expect=(0, 3)).json()["new"]["count"] == 2)
    world.run("plan")


def test_the_time_left_waits_for_a_busy_customer(world):
    rows = "".join(f"o{n},cus_{n if n >= 40 else 0},100,usd\n" for n in range(50))
    file = "orderId,customerId,amountCents,currency\n" + rows
    world.run("send", "-", "--run=r", stdin=file)
    insert(world, "workers", id=1, name="w", lag=50, latency_ms=2000, seen_at="2999-01-01")
    for name in ("o40", "o41"):
        insert_payment(world, name, amount=100, run_id="r", last_sent_at="2999-01-01")
    assert status(world, "--run=r")["seconds_left"] == 80
    plan = world.run("plan", "-", "--json", stdin=file, expect=3).json()
    assert 80_000 <= plan["duration_ms"] <= 84_000


def test_money_that_came_back_is_in_every_report(world, tmp_path):
    sent = [command(name, 1000, runId="r") for name in ("kept", "refunded", "disputed")]
    world.stub.script("poor", {"do": "decline", "decline_code": "insufficient_funds"})
    world.run("migrate")
    world.run("policy", "set", "retry-after=1d", "--yes")
    world.publish([*sent, command("poor", 700, runId="r")])
    world.drain()
    world.assert_charged(sent)
    plain = world.run("export").stdout
    world.stub.refund("refunded", 300)
    world.stub.dispute("disputed", due_by=4102444800)
    world.run("sync", expect=(0, 3))

    report = world.run("status", "--run=r", "--json", expect=3).json()
    assert report["closed"]
    money = [report[name] for name in ("refunded", "disputed", "net")]
    assert money == [usd(1, 300), usd(1, 1000), usd(3, 1700)]
    assert report["disputes_to_answer"]["next"][0]["respond_by"].startswith("2100-01-01")
    assert report["collection"]["scheduled"]["amounts"] == {"usd": 700}
    assert report["next_retry_at"] > report["at"]
    text = world.run("status", "--run=r", "--html=page.html", expect=3)
    assert {"USD 30.00 3.00 10.00 17.00", "retry scheduled 1 7.00 USD"} <= lines(text)
    page = (tmp_path / "page.html").read_text()
    assert all(part in page for part in ("17.00", "1 Jan 2100", "retry scheduled"))

    payment = world.run("show", "refunded", "--json").json()
    assert (payment["refunded"], payment["disputed"], payment["net"]) == (300, 0, 700)
    shown = world.run("show", "disputed")
    assert {"Disputed 10.00 USD", "Before fees 0.00 USD"} <= lines(shown)
    assert "2100-01-01" in shown.stdout

    assert world.run("export").stdout == plain
    rows = csv.DictReader(io.StringIO(world.run("export", "--net").stdout))
    assert {row["id"]: (row["refunded_cents"], row["net_decimal"]) for row in rows} == {
        "disputed": ("0", "0.00"),
        "kept": ("0", "10.00"),
        "poor": ("0", "0.00"),
        "refunded": ("300", "7.00"),
    }

    world.stub.dispute_status(world.stub.disputes()[0]["id"], "won")
    world.run("sync")
    assert world.run("status", "--json").json()["net"] == usd(3, 2700)
    world.sql("UPDATE chargeonce.follower SET gap_from = '2020-01-01', gap_until = '2020-02-01'")
    world.stub.api_key(API_KEY, "no_events")
    world.run("sync", expect=(1, 3))
    text = world.run("status", expect=3).stdout
    assert "events from 2020-01-01 to 2020-02-01" in text
    assert "may not read Stripe's events" in text

    _, address = watched_worker(world)
    for sample in ('net_amount{currency="usd"} 2700', "events_missed 1"):
        wait_until(lambda s=sample: f"chargeonce_{s}" in get(address, "/metrics")[1], sample)


def test_a_waiting_refund_of_the_rest_stands_for_what_will_be_left(world):
    world.run("migrate")
    for name in ("whole", "part"):
        insert_payment(
            world, name, "processing", run_id="r", stripe_id=f"pi_{name}", due_at="2100-01-01"
        )
    world.run("refund", "part", "--amount", "2.50", "--yes")
    world.run("refund", "--run", "r", "--yes")
    world.run("refund", "whole", "--refund-id", "again", "--yes")

    waiting = status(world, "--run=r")["refunds"]["states"]["waiting"]
    assert (waiting["count"], waiting["amounts"]) == (4, {"usd": 2000})
    assert "waiting 4 20.00 USD" in lines(world.run("status", "--run=r", expect=3))
    rows = csv.DictReader(io.StringIO(world.run("export", "--only-refunds").stdout))
    assert {row["id"]: row["amount_decimal"] for row in rows} == {
        "whole:rest": "10.00",
        "again": "0.00",
        "part:250": "2.50",
        "part:rest": "7.50",
    }
    shown = world.run("show", "part", "--json").json()["refunds"]
    assert [refund["amount"] for refund in shown] == [250, 750]


def test_the_only_refund_of_a_payment_stands_for_all_that_has_not_come_back(world):
    world.run("migrate")
    for name, amount in (("whole", 1000), ("booked", 500)):
        insert_payment(
            world, name, "processing", amount, run_id="r", stripe_id=name, due_at="2100-01-01"
        )
    world.run("refund", "--run", "r", "--yes")
    world.sql(
        "INSERT INTO chargeonce.reversals (stripe_id, payment_id, paid_id, kind, amount,"
        " currency, status, takes_money, needs_response, created_at, read_at) VALUES"
        " ('re_1', 'booked', 'booked', 'refund', 30, 'usd', 'succeeded', true, false, now(), now())"
    )

    waiting = status(world, "--run=r")["refunds"]["states"]["waiting"]
    assert (waiting["count"], waiting["amounts"]) == (2, {"usd": 1470})


def test_a_refund_that_is_booked_while_status_reads_is_in_no_part_of_the_report(world):
    world.run("migrate")
    insert_payment(world, "paid", run_id="r", stripe_id="pi_1")
    world.run("refund", "--run", "r", "--yes")
    with world.connect(autocommit=False) as rival:
        # This locks the view alone, so status stops after its payments and before its refunds.
        rival.execute("ALTER VIEW chargeonce.failed_refunds RESET (security_barrier)")
        rival.execute(
            "INSERT INTO chargeonce.reversals (stripe_id, payment_id, paid_id, kind, amount,"
            " currency, status, takes_money, needs_response, created_at, read_at) VALUES"
            " ('re_1', 'paid', 'pi_1', 'refund', 1000, 'usd', 'succeeded', true, false,"
            " now(), now())"
        )
        reading = world.spawn("status", "--run=r", "--json", "--html=page.html")
        waits = "SELECT pid FROM pg_stat_activity WHERE %s = ANY (pg_blocking_pids(pid))"
        wait_until(lambda: world.sql(waits, rival.info.backend_pid), "status to wait")
    reading.wait(expect=3)

    report = reading.json()
    assert report["net"]["amounts"] == report["refunds"]["reversal"]["left"] == {"usd": 1000}
    page = " ".join(re.sub("<[^>]*>", " ", (world.directory / "page.html").read_text()).split())
    assert "After refunds and disputes 10.00" in page
    assert status(world, "--run=r")["net"]["amounts"] == {"usd": 0}
