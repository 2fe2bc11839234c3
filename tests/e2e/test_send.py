"""`send`: a file is checked whole, published once in effect, and becomes its run's expectation."""

import json
import re

import pytest

from harness import command, commands

HEADER = "orderId,customerId,amountCents,currency,paymentMethodId\n"


def as_csv(payments):
    return HEADER + "".join(",".join(map(str, payment.values())) + "\n" for payment in payments)


def send(world, payments, *args, **options):
    return world.run("send", "-", *args, stdin=as_csv(payments), **options)


def expectations(world):
    return world.sql(
        "SELECT run_id, currency, count, amount FROM chargeonce.run_expectations ORDER BY 1, 2"
    )


def published(world):
    return sum(world.topic.end_offsets().values())


def test_a_spreadsheet_sent_twice_is_charged_once_and_closes_its_books(world):
    (world.directory / "december.csv").write_text(
        "\ufeffBilling, December;;;;\r\n\r\n"
        "Invoice;Customer ID;AMOUNT;currency;payment_method_id;Name\r\n"
        'A-1;cus_1;79,99;EUR;pm_card_visa;"Müller; Söhne"\r\n'
        "A-2;cus_2;1.234,50;EUR;pm_card_visa;\r\n"
        "A-3;cus_3;500;JPY;pm_card_visa;\r\n"
        "A-1;cus_1;79,99;EUR;pm_card_visa;\r\n;;;;;\r\n"
    )
    for _ in range(2):
        sent = world.run("send", "december.csv", "--run", "dec", "--field", "orderId=invoice")
        assert "Ignored columns: Name" in sent.stdout
        assert "Run dec expects 2 payments for 1,314.49 EUR." in sent.stdout
    assert expectations(world) == [("dec", "eur", 2, 131449), ("dec", "jpy", 1, 500)]

    messages = world.topic.read()
    assert len(messages) == 8
    assert all(m.key().decode() == json.loads(m.value())["customerId"] for m in messages)
    world.drain()
    world.assert_charged(
        [
            command("A-1", 7999, "cus_1", currency="eur"),
            command("A-2", 123450, "cus_2", currency="eur"),
            command("A-3", 500, "cus_3", currency="jpy"),
        ]
    )
    world.run("status", "--run", "dec")


def test_bad_rows_are_named_and_nothing_is_published_or_expected(world):
    text = as_csv(commands(6000)) + "x,cus_x,12.5,usd,\norder_3,cus_order_3,9,usd,\n\x1b[2J,,,,\n"
    refused = world.run("send", "-", "--run", "r", stdin=text, expect=1)
    assert 'line 6002: amountCents "12.5"' in refused.stderr
    assert "line 6003: amountCents conflicts" in refused.stderr
    assert "(see line 5)" in refused.stderr
    assert "bad rows: 3 of 6,003; nothing was published" in refused.stderr
    assert "\x1b" not in refused.stderr

    cut = world.run("send", "-", stdin=as_csv(commands(2)) + '"order', expect=1)
    assert "line 4: a quote is never closed; nothing was published" in cut.stderr
    assert "cannot open absent.csv" in world.run("send", "absent.csv", expect=1).stderr
    assert published(world) == 0
    assert expectations(world) == []
    assert world.sql("SELECT count(*) FROM chargeonce.expected_payments") == [(0,)]


def test_a_large_file_arrives_whole_and_in_order_for_each_customer(world):
    payments = [command(f"o{n}", 100 + n, f"cus_{n % 7}") for n in range(12000)]
    world.run("send", "-", "--run", "r", stdin="\n".join(map(json.dumps, payments)))
    received = [json.loads(message.value()) for message in world.topic.read()]

    def by_customer(values):
        return sorted(values, key=lambda value: value["customerId"])

    assert by_customer(received) == by_customer(p | {"runId": "r"} for p in payments)
    assert expectations(world) == [("r", "usd", 12000, sum(range(100, 12100)))]


def test_overlapping_files_and_runs_count_each_payment_once_and_close_their_books(world):
    payments = commands(6)
    world.publish(payments[:1])
    send(world, payments[1:2], "--run", "nov")
    send(world, payments[:4], "--run", "dec")
    world.run("cancel", "order_5")
    send(world, payments[3:], "--run", "dec")
    assert expectations(world) == [("dec", "usd", 6, 6015), ("nov", "usd", 1, 1001)]

    world.run("status", "--run", "dec", expect=3)
    world.drain()
    world.assert_charged(payments[:5])
    again = send(world, payments, "--run", "dec").stdout
    assert re.search(r"already in the ledger +6\n.*under another run or none +2\n", again)
    books = world.run("status", "--run", "dec", "--json").json()["books"]["usd"]
    assert books["elsewhere"] == {"count": 2, "amount": 2001}
    world.run("status", "--run", "nov")


def test_a_changed_amount_is_refused_before_and_after_the_workers_have_it(world):
    send(world, [command("a", 500)], "--run", "r")
    changed = [command("b"), command("a", 600)]
    assert "a file that was sent earlier" in send(world, changed, "--run", "r", expect=1).stderr
    world.drain()
    assert "(see the ledger)" in send(world, changed, expect=1).stderr
    assert published(world) == 1
    assert expectations(world) == [("r", "usd", 1, 500)]


def test_a_file_must_match_the_totals_that_finance_states(world):
    payments = [*commands(2), command("yen", 500, currency="jpy")]
    for wrong in (
        ["usd=2:20.02", "jpy=1:500"],
        ["usd=3:20.01", "jpy=1:500"],
        ["usd=2:20.01"],
        ["usd=2:20.01", "jpy=1:500", "eur=1:5"],
    ):
        refused = send(world, payments, *(f"--expect={item}" for item in wrong), expect=1)
        assert "--expect says" in refused.stderr
    assert published(world) == 0
    send(world, payments, "--expect=USD=2:20.01", "--expect=jpy=1:500")
    assert published(world) == 3


def test_a_run_s_total_can_be_stated_without_a_file_and_taken_back(world):
    for _ in range(2):
        world.run("send", "--run=r", "--expect=usd=3:30.03", env={"CHARGEONCE_BROKERS": None})
    send(world, commands(2), "--run", "r")
    assert expectations(world) == [("r", "usd", 3, 3003)]
    world.run("send", "--run=r", "--expect=usd=0:0", "--reason=recount")
    assert expectations(world) == [("r", "usd", 2, 2001)]
    log = world.sql("SELECT action, subject, payments, note FROM chargeonce.decisions ORDER BY id")
    assert log[-2:] == [("send", "run r", 2, None), ("expect", "run r", 0, "recount")]

    for wrong in ("usd=3", "us=3:1", "usd=3:1,234", "usd=0:5", "usd=-1:5"):
        assert "--expect" in world.run("send", "--run=r", f"--expect={wrong}", expect=2).stderr
    world.run("send", "--run=r", expect=2)
    world.run("send", "-", "--run", "r" * 300, expect=2)


@pytest.mark.parametrize("encoding", ["debezium", "registry-json"])
def test_workers_with_the_same_settings_read_what_is_sent(world, encoding):
    world.configure(format=encoding, field="orderId=/invoice/number\namountCents=/total/cents")
    send(world, commands(3))
    world.drain()
    world.assert_charged(commands(3))


def test_a_record_that_the_broker_refuses_fails_the_command(make_world):
    world = make_world(config={"max.message.bytes": "100"})
    failed = send(world, commands(1), "--run", "r", expect=1)
    assert "too large" in failed.stderr
    assert "send it again" in failed.stderr
    assert expectations(world) == [("r", "usd", 1, 1000)]
