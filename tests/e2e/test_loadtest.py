"""`chargeonce loadtest`. Bounds on time follow from the options; none is a speed target."""

import json
import signal
import urllib.request

import pytest
from confluent_kafka.admin import AdminClient

from harness import wait_until
from harness.trial import assert_untouched, logged, scratch_directory


@pytest.fixture
def own(kafka):
    """The options for the shared services. The PG* variables complete the database's name."""
    return ["--use-brokers", kafka.brokers, "--use-database", "postgres"]


def assert_removed(trial, postgres, kafka):
    name = logged(trial, "trial_kafka")
    admin = AdminClient({"bootstrap.servers": kafka.brokers})
    wait_until(lambda: name not in admin.list_topics(timeout=10).topics, "the topic's removal")
    assert name not in [group.group_id for group in admin.list_consumer_groups().result().valid]
    assert postgres.sql("SELECT datname FROM pg_database WHERE datname = %s", name) == []


def test_a_backlog_with_faults_on_embedded_services(world, tmp_path):
    page = tmp_path / "report.html"
    options = (
        "--count 2000 --duplicates 10 --declines 5 --currencies usd,JPY --customers 500 --skew 20 "
        "--workers 2 --tls --stub-faults charge_cut_body=0.02,429=0.02 --json"
    )

    report = world.run("loadtest", *options.split(), "--html", page).json()

    money = report["money"]
    assert (money["agrees"], money["faults"]) == (True, [])
    assert money["states"] == {"succeeded": 1747, "declined": 78}
    assert money["ledger"] == money["stub"]
    assert money["stub"] == {"count": 1747, "amounts": {"jpy": 9139275, "usd": 8765576}}
    assert report["stub"]["replays"] > 0
    assert report["stub"]["rate_limited"] > 0
    assert report["busiest_customer_payments"] > 50
    assert all(used > 0 for used in report["cpu_us_per_charge"].values())
    assert all(size > 1e6 for size in report["peak_rss_bytes"].values())
    assert page.read_text().count("<svg") >= 2
    assert "87,655.76" in page.read_text()
    assert_untouched(world)


def test_steady_arrivals_on_the_users_own_services(world, own, postgres, kafka):
    options = "--count 100 --arrival-rate 50 --stub-latency 100ms --json"

    trial = world.run("loadtest", *own, *options.split())

    report = trial.json()
    assert report["charges"] == report["money"]["ledger"]["count"] == 100
    assert report["charges_per_second"] == pytest.approx(99 / report["seconds"], abs=0.1)
    latency = report["latency_ms"]
    assert 99 <= latency["p50"] <= latency["p99"] <= latency["max"]
    # The commands are due over two seconds, and each one's latency counts from its own time.
    assert report["timeline"][-1]["seconds"] > 2
    assert report["timeline"][-1]["p50_ms"] < report["timeline"][-1]["seconds"] * 1000 - 200
    assert_removed(trial, postgres, kafka)
    assert_untouched(world)


@pytest.mark.parametrize("rate", ["--stripe-rate", "--stripe-endpoint-rate"])
def test_workers_get_the_rate_the_concurrency_and_the_caps(world, own, rate):
    options = f"--count 60 {rate} 20 --concurrency 2 --stub-latency 20ms --json"

    trial = world.run("loadtest", *own, *options.split(), "--cap-charge", "usd=150", expect=3)

    report = trial.json()
    assert report["money"]["agrees"]
    assert report["money"]["states"] == {"succeeded": 41, "held": 19}
    assert report["charges_per_second"] < 40
    assert report["stub"]["peak_in_flight"] <= 2


def test_a_mixed_month_within_limits_for_each_endpoint(world, own):
    options = (
        "--count 300 --default-cards 60 --debits 10 --declines 5 --large-customer 20 --json "
        "--stripe-endpoint-rate 400 --stub-endpoint-limit 100 --stub-latency 20ms"
    )

    report = world.run("loadtest", *own, *options.split()).json()

    money, endpoints = report["money"], report["stub"]["endpoints"]
    assert money["agrees"]
    assert money["states"] == {"succeeded": 261, "processing": 23, "declined": 16}
    assert money["ledger"] == money["stub"] == {"count": 261, "amounts": {"usd": 2723557}}
    assert endpoints["GET /v1/customers/ID"]["requests"] > 150
    assert (report["busiest_customer_payments"], report["stub"]["peak_customer_creates"]) == (20, 1)
    # The stub admits 100 at once, and the other 200 over two seconds.
    assert report["seconds"] > 1
    assert report["setup"]["concurrency_follows_rate"]


def test_the_money_check_finds_each_kind_of_fault(world, own, postgres):
    """A payment that hangs keeps the trial open while the test spoils the books."""
    options = "--count 20 --arrival-rate 10 --patience 2m --json"
    trial = world.spawn("loadtest", *own, *options.split())
    stub, database = logged(trial, "trial_stub"), logged(trial, "trial_database")

    def post(path, body):
        headers = {"Authorization": "Bearer sk_test_1"}
        urllib.request.urlopen(urllib.request.Request(stub + path, body.encode(), headers)).close()

    def is_hanging():
        with urllib.request.urlopen(stub + "/_stub/summary") as reply:
            return json.load(reply)["held"] == 1

    def sql(query):
        return postgres.sql(query, database=database)

    post("/_stub/scripts", json.dumps({"id": "order_19", "steps": ["hang"]}))
    logged(trial, "trial_charge")
    paid = "SELECT count(*) FROM chargeonce.payments WHERE state = 'succeeded'"
    wait_until(lambda: sql(paid) == [(19,)] and is_hanging(), "all payments but one")
    charge = "amount=1&currency=usd&customer=cus_1&payment_method=pm_card_visa&confirm=true"
    for payment in ("order_1", "stranger"):
        post("/v1/payment_intents", f"{charge}&metadata[chargeonce_id]={payment}")
    sql("""
        SET session_replication_role = replica;
        DELETE FROM chargeonce.payments WHERE id = 'order_2';
        UPDATE chargeonce.payments SET amount = amount + 1 WHERE id = 'order_3';
        UPDATE chargeonce.payments SET stripe_id = 'pi_other' WHERE id = 'order_4';
        UPDATE chargeonce.payments SET state = 'declined' WHERE id = 'order_5';
        UPDATE chargeonce.payments SET state = 'processing' WHERE id = 'order_6'""")
    post("/_stub/release", json.dumps({}))

    money = trial.wait(1).json()["money"]

    assert not money["agrees"]
    assert {fault["fault"]: (fault["count"], fault["example"]) for fault in money["faults"]} == {
        "charged_twice": (1, "order_1"),
        "never_asked_for": (1, "stranger"),
        "unfinished": (1, "order_2"),
        "other_terms": (1, "order_3"),
        "recorded_but_not_charged": (1, "order_4"),
        "charged_but_not_recorded": (2, "order_5"),
        "other_declines": (1, None),
    }


def test_charging_nothing_does_not_pass(world, own):
    trial = world.run("loadtest", *own, "--count", 5, "--declines", 100, expect=3)

    assert "nothing was charged at all" in trial.stdout


def test_an_interruption_removes_the_throwaway_names(world, own, postgres, kafka):
    trial = world.spawn("loadtest", *own, "--count", 1000, "--arrival-rate", 10)
    logged(trial, "trial_charge")

    trial.signal(signal.SIGTERM)

    assert "interrupted" in trial.wait(1).stderr
    assert_removed(trial, postgres, kafka)


def test_it_refuses_any_stripe_but_its_own(world):
    trial = world.run("loadtest", "--stripe-url", world.stub.url, expect=2)

    assert "only a stub that it starts itself" in trial.stderr
    assert_untouched(world)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--currencies usd,euro", 2, '"euro" is not three letters'),
        ("--duplicates 101", 2, "--duplicates"),
        ("--debits 50 --default-cards 51", 2, "add up to more than 100"),
        ("--stub-faults explode=0.1", 1, "explode"),
        ("--count 40000 --customers 1", 1, "--use-brokers"),
    ],
)
def test_a_wrong_option_is_named_and_leaves_nothing(world, options, status, message):
    with scratch_directory() as scratch:
        trial = world.run("loadtest", *options.split(), env={"TMPDIR": str(scratch)}, expect=status)

        assert message in trial.stderr
        assert not list(scratch.iterdir())
