"""A retry leaves no earlier attempt payable, and sends no card that the bank forbids."""

from pathlib import Path

import pytest

from harness import command, commands, wait_until
from harness.backup import dump, restore
from harness.faults import wait_for_held_calls
from harness.ledger import column, insert_payment, let_time_pass, state_of

NEEDS_CUSTOMER = "pm_card_authenticationRequired"
FORBIDDEN = {"do": "decline", "advice_code": "do_not_try_again"}


@pytest.fixture
def world(make_world):
    return make_world(partitions=1)


def intents(world, payment_id):
    return [payment["stripe_id"] for payment in world.stub.payments(payment_id)]


def test_the_customer_cannot_complete_an_attempt_that_was_retried(world):
    sent = [command("card", paymentMethodId=NEEDS_CUSTOMER), command("mandate")]
    world.stub.script("mandate", "unconfirmed")
    world.publish(sent)
    world.drain()
    assert world.states() == {"declined": 1, "rejected": 1}
    world.stub.script_cancel("card", "charge_cut_body")
    for payment_id in ("card", "mandate"):
        world.run("retry", payment_id, "--payment-method", "pm_new")
        assert not world.stub.complete(intents(world, payment_id)[0])
    world.drain()
    world.assert_charged(sent)


def test_an_attempt_that_the_ledger_does_not_name_is_canceled_too(world):
    world.stub.script("order", "decline")
    world.publish([command("order")])
    world.drain()
    mark = {"chargeonce_id": "order", "chargeonce_attempt": "1", "chargeonce_ledger": "default"}
    ours = world.stub.insert("cus_order", 1000, status="declined", metadata=mark)
    foreign = world.stub.insert("cus_order", 1000, status="declined")
    world.run("retry", "order")
    assert [world.stub.complete(intent) for intent in (ours, foreign)] == [False, True]


def test_what_stripe_has_declined_is_retried_and_not_resent(world):
    order = command("order")
    world.stub.script("order", {"do": "hang", "then": "decline"})
    world.publish([order])
    world.drain("--stripe-timeout", "1s", expect=3)
    world.stub.release()
    (first,) = wait_until(lambda: intents(world, "order"))
    world.stub.expire_keys()
    let_time_pass(world, "25 hours")
    assert f"declined it ({first})" in world.run("resolve", "order", "--resend", expect=3).stderr
    world.run("resolve", "order", "--not-paid")
    world.run("retry", "order")
    assert not world.stub.complete(first)
    world.drain()
    world.assert_charged([order])


def test_a_payment_that_another_charge_paid_leaves_no_intent_payable(world):
    world.stub.script("order", "decline")
    world.publish([command("order")])
    world.drain()
    (declined,) = intents(world, "order")
    mark = {"chargeonce_id": "order", "chargeonce_attempt": "1", "chargeonce_ledger": "default"}
    paid = world.stub.insert("cus_order", 1000, metadata=mark)
    world.run("reconcile", expect=3)
    world.run("resolve", "order", "--paid", paid)
    world.run("sync")
    assert not world.stub.complete(declined)


def test_no_attempt_follows_a_cancel_that_is_in_doubt(world):
    order = command("order")
    world.stub.script("order", "decline")
    world.publish([order])
    world.drain()
    for fault in ("403", "hang"):
        world.stub.outage(fault, scope="cancels")
        failed = world.run("retry", "order", "--stripe-timeout", "1s", expect=1)
        assert "cannot cancel" in failed.stderr
        assert (state_of(world, "order"), column(world, "attempt", "order")) == ("declined", 1)
    world.stub.recover()
    world.run("retry", "order")
    world.drain()
    world.assert_charged([order])


def test_an_attempt_that_the_customer_completed_is_the_payment(world):
    sent = [command(name, paymentMethodId=NEEDS_CUSTOMER) for name in ("before", "during")]
    world.publish(sent)
    world.drain()
    (before,), (during,) = intents(world, "before"), intents(world, "during")
    assert world.stub.complete(before)
    assert "recorded as succeeded" in world.run("retry", "before", expect=3).stderr

    world.stub.script_cancel("during", "hang")
    retry = world.spawn("retry", "during", "--payment-method", "pm_new")
    wait_until(lambda: world.stub.summary()["held"] == 1)
    assert world.stub.complete(during)
    world.stub.release()
    assert "recorded as succeeded" in retry.wait(3).stderr
    world.drain()
    world.assert_charged(sent)
    assert world.sql("SELECT state::text, stripe_id FROM chargeonce.payments ORDER BY id") == [
        ("succeeded", before),
        ("succeeded", during),
    ]
    world.run("status")


def test_a_forbidden_default_card_goes_again_only_by_force(world):
    world.stub.script("advised", FORBIDDEN)
    world.stub.script("stolen", {"do": "decline", "decline_code": "stolen_card"})
    sent = [command(name, paymentMethodId=None) for name in ("advised", "stolen")]
    world.publish(sent)
    world.drain()
    for flags in ([], ["--payment-method", "default"]):
        refusals = world.run("retry", "--all", "--yes", *flags, expect=3).stderr
        assert refusals.count("the bank forbids") == 2
    world.run("retry", "stolen", "--payment-method", "pm_card_visa", expect=3)
    assert {payment["status"] for payment in world.stub.payments()} == {"declined"}

    world.stub.customer("cus_stolen", payment_method="pm_new")
    world.run("retry", "stolen")
    world.run("retry", "advised", "--force")
    world.drain()
    world.assert_charged(sent)
    assert world.stub.charges("stolen")[0]["payment_method"] == "pm_new"


def test_a_card_stays_forbidden_through_later_attempts(world):
    world.stub.script("order", FORBIDDEN, "decline")
    world.publish([command("order", paymentMethodId="pm_dead")])
    world.drain()
    world.run("retry", "order", "--payment-method", "pm_second")
    world.drain()
    assert state_of(world, "order") == "declined"
    refused = world.run("retry", "order", "--payment-method", "pm_dead", expect=3)
    assert "the bank forbids" in refused.stderr
    world.stub.customer("cus_order", payment_method="pm_dead")
    world.run("retry", "order", "--payment-method", "default", expect=3)
    world.stub.customer("cus_order", payment_method="pm_third")
    world.run("retry", "order", "--payment-method", "default")
    assert column(world, "used_method", "order") == "pm_third"


def test_a_card_stays_forbidden_through_a_restore(world):
    names = ("default", "named")
    world.stub.script("default", "decline", {"do": "decline", "decline_code": "stolen_card"})
    world.stub.script("named", "decline", FORBIDDEN)
    world.publish([command("default", paymentMethodId=None), command("named")])
    world.drain()
    backup = dump(world)
    world.stub.customer("cus_default", payment_method="pm_dead")
    world.run("retry", "default")
    world.run("retry", "named", "--payment-method", "pm_dead")
    world.drain()
    restore(world, backup)
    world.run("reconcile", "--adopt")
    world.run("resume", "--reread")

    assert [column(world, "used_method", name) for name in names] == ["pm_dead"] * 2
    assert column(world, "advice", "named") == "do_not_try_again"
    for words in (["default"], ["named", "--payment-method", "pm_dead"]):
        assert "the bank forbids" in world.run("retry", *words, expect=3).stderr


def test_a_debit_that_fails_later_keeps_the_banks_advice(world):
    world.stub.script("debit", "processing")
    world.publish([command("debit")])
    world.drain()
    world.stub.settle("debit", False, advice_code="do_not_try_again")
    world.sql("UPDATE chargeonce.payments SET due_at = now(), version = version + 1")
    world.drain()
    assert "the bank forbids" in world.run("retry", "debit", expect=3).stderr
    assert column(world, "detail", "debit") == "Your card was declined. (advice: do_not_try_again)"
    assert column(world, "advice", "debit") == "do_not_try_again"


def test_an_older_ledger_learns_cards_and_advice_from_its_text(world):
    migrations = sorted((Path(__file__).parents[2] / "io/ledger/migrations").glob("*.sql"))
    cards = [path.name for path in migrations].index("0009_cards.sql")
    with world.connect(autocommit=True) as connection:
        connection.execute("CREATE SCHEMA chargeonce; CREATE TABLE chargeonce.migrations ()")
        for path in migrations[:cards]:
            connection.execute(path.read_text())
        detail = "Declined. (advice: do_not_try_again)"
        request = "amount=1000&payment_method=pm_dead&confirm=true"
        insert_payment(world, "order", "declined", attempt=2, request=request, detail=detail)
        world.sql(
            "INSERT INTO chargeonce.history (payment_id, version, at, state, attempt, detail)"
            " SELECT 'order', n, now(), 'declined', n, %s FROM generate_series(1, 2) n",
            detail,
        )
        connection.execute(migrations[cards].read_text())
    assert world.sql("SELECT used_method, advice, version FROM chargeonce.payments") == [
        ("pm_dead", "do_not_try_again", 1)
    ]
    assert world.sql("SELECT used_method, advice FROM chargeonce.history ORDER BY attempt") == [
        (None, "do_not_try_again"),
        ("pm_dead", "do_not_try_again"),
    ]


def test_a_card_gets_ten_tries_a_day_unless_forced(world):
    world.stub.script("order", "decline", repeat=True)
    world.publish([command("order")])
    world.start_worker()

    def wait_for_decline(attempt):
        wait_until(lambda: world.states() and state_of(world, "order") == "declined")
        assert column(world, "attempt", "order") == attempt

    for attempt in range(1, 10):
        wait_for_decline(attempt)
        world.run("retry", "order")
    wait_for_decline(10)
    assert "10 declines" in world.run("retry", "order", expect=3).stderr
    world.run("retry", "order", "--force")
    wait_for_decline(11)
    world.run("retry", "order", "--payment-method", "pm_new")


def test_a_bulk_retry_asks_stripe_side_by_side_within_the_rate(world):
    sent = commands(120)
    for each in sent:
        world.stub.script(each["orderId"], "decline")
        world.stub.script_cancel(each["orderId"], "hang")
    world.publish(sent)
    world.drain()
    world.run("policy", "set", "stripe-rate=50", "--yes")
    world.stub.configure(rate_limit=60)
    retry = world.spawn("retry", "--all", "--yes")
    for held in (96, 24):
        wait_for_held_calls(world, held)
        world.stub.release()
    retry.wait()
    assert world.stub.summary()["rate_limited"] == 0
    world.drain()
    world.assert_charged(sent)


def test_a_mistyped_run_or_reason_gets_the_nearest(world):
    world.stub.script("order", {"do": "decline", "decline_code": "insufficient_funds"})
    world.publish([command("order", runId="2026-12"), b"not json"])
    world.drain(expect=3)
    ((code,),) = world.sql("SELECT code FROM chargeonce.dead_letters")
    for words, nearest in (
        (("retry", "--all", "--only", "insufficent_funds"), "insufficient_funds"),
        (("retry", "--run", "2026-21"), "2026-12"),
        (("resume", "--run", "2026-21"), "2026-12"),
        (("reconcile", "--run", "2026-21"), "2026-12"),
        (("export", "--run", "2026_12"), "2026-12"),
        (("status", "--run", "202612"), "2026-12"),
        (("dead-letters", "list", "--only", code + "s"), code),
    ):
        assert f'did you mean "{nearest}"?' in world.run(*words, expect=(0, 1, 3)).stderr
    assert world.run("release", "--run", "2026-12").stderr == ""
    paused = world.run("pause", "--run", "2026-21")
    assert "Run 2026-12 has a like name" in paused.stdout
    assert paused.stderr == ""
