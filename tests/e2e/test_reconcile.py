"""`reconcile`: the ledger against Stripe, in both directions."""

import time
from datetime import UTC, datetime

import pytest

from harness import commands, wait_until
from harness.ledger import insert, insert_payment, state_of

DAY_S = 24 * 60 * 60


def ours(payment_id, attempt=1, ledger="default"):
    return {
        "chargeonce_id": payment_id,
        "chargeonce_attempt": str(attempt),
        "chargeonce_ledger": ledger,
    }


def record(world, payment_id, stripe_id, amount=1000, customer="cus_1", *, age_s=0, **columns):
    """Writes a row as a worker leaves it, whatever Stripe holds."""
    sent_at = datetime.fromtimestamp(time.time() - age_s, UTC)
    sent = {"endpoint": "payment_intents", "api_version": "any", "first_sent_at": sent_at}
    terms = {"stripe_id": stripe_id, "amount": amount, "customer_id": customer}
    insert_payment(world, payment_id, **(sent | terms | columns))


def pay(world, payment_id, amount=1000, *, age_s=0, **columns):
    """A payment on which both sides agree. Returns its Stripe id."""
    customer = f"cus_{payment_id}"
    created = int(time.time()) - age_s
    stripe_id = world.stub.insert(customer, amount, metadata=ours(payment_id), created=created)
    record(world, payment_id, stripe_id, amount, customer, age_s=age_s, **columns)
    return stripe_id


def found(world, *args, expect):
    report = world.run("reconcile", "--json", *args, expect=expect).json()
    assert sum(report["counts"].values()) == len(report["findings"])
    return sorted((finding["kind"], finding["id"] or "") for finding in report["findings"])


@pytest.fixture
def ledger(world):
    world.run("migrate")
    return world


@pytest.mark.parametrize("api", ["payment-intents", "charges"])
def test_a_finished_run_agrees_to_the_cent(world, api):
    world.configure(stripe_api=api)
    sent = commands(250, runId="december")
    world.stub.script("order_7", "decline")
    world.stub.script("order_8", "processing")
    world.stub.insert("cus_shop_{n}", 555, count=120)
    world.stub.insert("cus_x", 1, metadata=ours("order_1", ledger="staging"))
    world.publish(sent)
    world.drain()
    before = world.stub.summary()

    for scope in ([], ["--run", "december"], ["--since", "1h"]):
        report = world.run("reconcile", "--json", *scope).json()
        paid = {"count": 248, "amounts": before["amounts"]}
        assert report["paid"] == {"ledger": paid, "stripe": paid}
        assert report["findings"] == []
        assert report["other_payments"] == 121
        assert report["other_ledgers"] == {"staging": 1}
    assert "The ledger and Stripe agree." in world.run("reconcile").stdout
    assert world.stub.summary()["creates"] == before["creates"]


def test_every_kind_of_mismatch_is_named(ledger):
    stub = ledger.stub
    pay(ledger, "fine")
    first = pay(ledger, "twice")
    second = stub.insert("cus_twice", 1000, metadata=ours("twice"), api="charges")
    stub.insert("cus_a", 1000, metadata=ours("no_row"))
    record(ledger, "no_money", "pi_invented")
    declined = stub.insert("cus_1", 1, metadata=ours("was_declined"), status="declined")
    record(ledger, "was_declined", declined, 1)
    record(ledger, "amount", stub.insert("cus_1", 2500, metadata=ours("amount")), 25)
    euros = stub.insert("cus_1", 3, currency="eur", metadata=ours("currency"))
    record(ledger, "currency", euros, 3)
    record(ledger, "customer", stub.insert("cus_2", 4, metadata=ours("customer")), 4)
    stub.insert("cus_1", 5, metadata=ours("other_id"))
    record(ledger, "other_id", "pi_other", 5)
    unpaid = ["held", "queued", "canceled", "declined", "rejected", "imported"]
    for state in unpaid:
        pay(ledger, state, state=state)
    pay(ledger, "retrying", state="unknown", attempt=2)
    for state in ("sending", "unknown", "processing"):
        pay(ledger, state, state=state)

    assert found(ledger, expect=3) == sorted(
        [
            ("paid_twice", "twice"),
            ("not_in_ledger", "no_row"),
            ("not_paid", "no_money"),
            ("not_paid", "was_declined"),
            ("wrong_amount", "amount"),
            ("wrong_amount", "currency"),
            ("wrong_customer", "customer"),
            ("wrong_stripe_id", "other_id"),
            *(("not_recorded", name) for name in [*unpaid, "retrying"]),
        ]
    )
    table = ledger.run("reconcile", expect=3).stdout
    assert f"{second} {first}" in table
    assert "succeeded 0.25 USD cus_1" in table
    assert "succeeded 25.00 USD cus_1" in table
    assert "15 mismatches." in table
    assert stub.summary()["creates"] == 0


def test_money_that_contradicts_an_end_stays_on_the_books_until_it_is_closed(ledger):
    pay(ledger, "twice")
    second = ledger.stub.insert("cus_twice", 1000, metadata=ours("twice"))
    refunded = pay(ledger, "refunded", state="rejected")
    late = pay(ledger, "late", state="rejected")
    assert len(found(ledger, expect=3)) == 3
    still_open = "SELECT stripe_id FROM chargeonce.mismatches WHERE closed_at IS NULL ORDER BY 1"
    assert ledger.sql(still_open) == [(second,), (refunded,), (late,)]

    ledger.run("resolve", "twice", "--close-mismatch", second)
    ledger.run("resolve", "refunded", "--close-mismatch", refunded)
    ledger.run("reconcile", "--adopt")
    assert found(ledger, expect=0) == [("closed", "refunded"), ("closed", "twice")]
    assert ledger.sql(still_open) == []
    assert ledger.states() == {"succeeded": 2, "rejected": 1}


def test_a_debit_that_would_be_a_surplus_charge_is_named_while_it_runs(ledger):
    def debit(payment_id):
        metadata = ours(payment_id)
        return ledger.stub.insert(f"cus_{payment_id}", 1000, metadata=metadata, status="processing")

    def row(payment_id, stripe_id, **columns):
        record(ledger, payment_id, stripe_id, customer=f"cus_{payment_id}", **columns)

    pay(ledger, "paid")
    row("two_debits", debit("two_debits"), state="processing")
    row("not_paid", None, state="rejected")
    row("retried", None, state="queued", attempt=2)
    strays = {name: debit(name) for name in ("not_paid", "paid", "retried", "two_debits")}
    # These are accounted for. The last two have ended since Stripe listed them.
    row("unanswered", None, state="unknown")
    debit("unanswered")
    row("named", debit("named"), state="processing")
    row("failed", debit("failed"), state="declined")
    row("failed_before", None, state="queued", attempt=2)
    failure = {"state": "declined", "stripe_id": debit("failed_before"), "at": "now"}
    insert(ledger, "history", payment_id="failed_before", version=0, attempt=1, **failure)

    findings = ledger.run("reconcile", "--json", expect=3).json()["findings"]
    assert [(each["kind"], each["id"], each["stripe_ids"]) for each in findings] == [
        ("stray_processing", name, [stripe_id]) for name, stripe_id in strays.items()
    ]
    assert (state_of(ledger, "retried"), state_of(ledger, "failed_before")) == ("held", "queued")

    for name, stripe_id in strays.items():
        ledger.stub.settle(stripe_id, succeed=name == "paid")
    assert found(ledger, expect=3) == [("paid_twice", "paid")]
    ledger.run("release", "retried")


def test_somebody_elses_double_charge_is_a_warning(ledger):
    stub, now = ledger.stub, int(time.time())
    stub.insert("cus_monthly", 900, created=now - 30 * DAY_S)
    pair = [stub.insert("cus_1", 900, created=now - age, api="charges") for age in (600, 570)]
    stub.insert("cus_monthly", 900)
    stub.insert("cus_1", 901)
    stub.insert("cus_1", 900, currency="eur")
    stub.insert("cus_retried", 900, status="declined")
    stub.insert("cus_retried", 900)
    mixed = [pay(ledger, "mine"), stub.insert("cus_mine", 1000)]

    report = ledger.run("reconcile", "--json").json()
    assert (report["mismatches"], report["warnings"]) == (0, 2)
    assert sorted(finding["stripe_ids"] for finding in report["findings"]) == [pair, mixed]
    assert found(ledger, "--close-within", "20s", expect=0) == [("possible_double", "mine")]


def test_a_payment_without_our_metadata_counts_for_the_one_row_that_names_it(ledger):
    stub = ledger.stub
    imported = {"reason": "imported", "api_version": None, "endpoint": "charges"}
    record(ledger, "legacy", stub.insert("cus_1", 1, api="charges"), 1, **imported)
    record(ledger, "by_charge", stub.insert("cus_1", 2).replace("pi_", "ch_"), 2, **imported)
    record(ledger, "unproven", "ch_gone", **imported)
    assert found(ledger, expect=0) == [("import_not_found", "unproven")]
    assert found(ledger, "--since", "1h", expect=0) == []

    shared = stub.insert("cus_1", 1000)
    record(ledger, "one", shared)
    record(ledger, "other", shared)
    stub.insert("cus_1", 1, metadata=ours("legacy"))
    counts = ledger.run("reconcile", "--json", expect=3).json()["counts"]
    assert (counts["not_paid"], counts["paid_twice"]) == (1, 1)


def test_a_run_or_a_time_narrows_both_sides(ledger):
    record(ledger, "old_unpaid", "pi_none", age_s=40 * DAY_S, run_id="november")
    pay(ledger, "old_twice", age_s=40 * DAY_S, run_id="november")
    pay(ledger, "just_before", age_s=7200, run_id="extra", state="canceled")
    pay(ledger, "new", run_id="december")
    record(ledger, "new_unpaid", "pi_none_either", run_id="december")
    ledger.stub.insert("cus_old_twice", 1000, metadata=ours("old_twice"))

    assert found(ledger, "--run", "december", expect=3) == [("not_paid", "new_unpaid")]
    assert found(ledger, "--run", "november", expect=3) == [
        ("not_paid", "old_unpaid"),
        ("paid_twice", "old_twice"),
    ]
    assert found(ledger, "--since", "1h", expect=3) == [
        ("not_paid", "new_unpaid"),
        ("paid_twice", "old_twice"),
    ]
    assert "no payment of run" in ledger.run("reconcile", "--run", "decembre", expect=1).stderr


def test_ids_stay_text_and_a_long_table_is_cut(ledger):
    odd = "a\\N\t'\"\n\x1b[2J,é\\"
    pay(ledger, odd)
    assert found(ledger, expect=0) == []
    ledger.stub.insert("cus_odd", 1, metadata=ours(odd + "2"))
    ledger.stub.insert("cus_{n}", 1, metadata=ours("lost_{n}"), count=30)
    assert found(ledger, expect=3)[0] == ("not_in_ledger", odd + "2")
    table = ledger.run("reconcile", expect=3).stdout
    assert "\x1b" not in table
    assert "and 11 more" in table


@pytest.mark.parametrize(("mode", "pages"), [("500", 2), ("cut", 4), ("403", 0)])
def test_a_listing_that_fails_gives_no_report_and_adopts_nothing(ledger, mode, pages):
    ledger.stub.insert("cus_{n}", 1, metadata=ours("lost_{n}"), count=250)
    for flags in (["--json"], ["--adopt"]):
        ledger.stub.outage(mode, "lists", after=pages)
        failed = ledger.run("reconcile", *flags, expect=1)
        assert failed.stdout == ""
        assert "listing of" in failed.stderr
    assert ledger.states() == {}


def test_an_endpoint_that_the_key_may_not_list_is_skipped_only_if_never_used(ledger):
    pay(ledger, "fine")
    ledger.stub.outage("403", "lists", after=1)
    assert "may not list charges" in ledger.run("reconcile").stderr
    record(ledger, "legacy", "ch_1", endpoint="charges")
    ledger.stub.outage("403", "lists", after=1)
    assert ledger.run("reconcile", expect=1).stdout == ""


def test_a_look_binds_no_account_and_another_account_is_refused(ledger):
    ledger.run("reconcile")
    assert ledger.sql("SELECT stripe_account FROM chargeonce.ledger") == [(None,)]
    ledger.run("reconcile", "--adopt")
    ledger.stub.configure(account_id="acct_other")
    assert "acct_other" in ledger.run("reconcile", expect=1).stderr


def test_wrong_usage_sends_nothing(world):
    for flags in ("--run a --since 1h", "--adopt --run a", "--since 1/2/26", "--since 2999-01-01"):
        world.run("reconcile", *flags.split(), expect=2)
    assert world.stub.summary()["requests"] == 0


def test_a_run_in_progress_gives_no_mismatch(world):
    world.stub.configure(latency_ms=40, spread_ms=40, faults={"decline": 0.05, "429": 0.02})
    world.publish(commands(10_000))
    world.start_worker("--concurrency", "16")
    world.wait_for_charges(300)
    reports = [world.run("reconcile", "--json").json() for _ in range(3)]
    assert [report["findings"] for report in reports] == [[]] * 3
    paid = [report["paid"]["stripe"]["count"] for report in reports]
    assert 300 <= paid[0] < paid[1] < paid[2], "the run went on throughout"


def test_the_listing_shares_the_rate_limit_with_a_worker(world):
    world.configure(stripe_rate=40)
    world.publish(commands(2000))
    world.start_worker()
    world.wait_for_charges(20)
    world.stub.insert("cus_shop_{n}", 1, count=3000)
    before, started = world.stub.summary(), time.monotonic()
    world.run("reconcile")
    after, seconds = world.stub.summary(), time.monotonic() - started

    assert after["lists"] - before["lists"] > 60
    assert after["charges"] > before["charges"]
    assert after["requests"] - before["requests"] <= 40 * seconds + 20
    wait_until(lambda: world.sql("SELECT count(*) FROM chargeonce.workers") == [(1,)])
