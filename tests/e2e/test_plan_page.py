"""What finance signs: the expected totals, the page, and money as people write it."""

import html
import itertools
import json
import re
import string

from harness import command, commands
from harness.roles import grant, login


def write(world, name, payments):
    (world.directory / name).write_text("".join(json.dumps(row) + "\n" for row in payments))


def page_text(world):
    page = (world.directory / "plan.html").read_text()
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_the_page_shows_what_there_is_to_sign(world):
    for run, count in (("oct", 1), ("nov", 4)):
        world.publish(commands(count, run, amount=100000, runId=run))
        world.drain()
    rows = commands(3, amount=100000)
    rows += [command("<b>big</b>", 799900), command("alike", 100000, customer="cus_order_0")]
    write(world, "dec.jsonl", [*rows, rows[0], command("yen", 98000, currency="jpy")])
    plan = ("plan", "dec.jsonl", "--run", "dec", "--html", "plan.html")
    expected = ("--expect=jpy=1:98000", "--expect=usd=5:11999.00")

    assert json.loads(world.run(*plan, *expected, "--json").stdout)["as_expected"] is True
    world.run(*plan, *expected, "--cap-charge", "usd=5000", expect=3)
    for part in (
        "The totals are the expected ones",
        "USD 5 11,999.00 USD",
        "held for the limit for one payment 1 7,999.00 USD",
        "previous run, nov",
        "USD 4 4,000.00 5 11,999.00 +7,999.00 (+200.0%)",
        "7,999.00 USD cus_<b>big</b> <b>big</b> line 4",
        "alike line 5 like order_0",
        "Approved by",
        "Signed for Currency Payments Amount JPY 1 98,000 JPY",
    ):
        assert part in page_text(world)
    assert not re.search(r"--\w|`|cap_", page_text(world).partition("Plan for run dec From")[2])

    short = world.run(*plan, expected[1], "--previous", "oct", expect=3).stdout
    assert "says nothing of one currency: dec.jsonl holds 1 for 98,000 JPY" in short
    assert "Do not sign" in page_text(world)
    assert "previous run, oct" in page_text(world)
    assert "Approved by" not in page_text(world)
    assert "no payments of run sep" in world.run(*plan, "--previous", "sep", expect=1).stderr
    world.run(*plan, "--expect", "usd=5", expect=2)


def test_the_page_tells_of_bad_rows_without_flags_or_commands(world):
    rows = [
        {"customerId": "cus_a", "amountCents": 100, "currency": "usd"},
        {"orderId": "b", "customerId": "cus_b", "amountCents": 100},
        command("of_another_run", runId="nov"),
        command("negative", -5),
        {"refundId": "r", "refundOf": "b"},
        command("A--1", 100),
        command("A--1", 200),
    ]
    write(world, "dec.jsonl", rows)
    flags = ("--run=dec", "--html=plan.html")
    printed = world.run("plan", "dec.jsonl", "--top=9", *flags, expect=3).stdout
    assert 'but --run is "dec"' in printed
    shown = page_text(world).partition("Plan for run dec From")[2]
    assert (
        "line 1 The id is missing line 2 The currency is missing line 3 It names another run "
        "line 4 The amount cannot be used as it is line 5 It is a refund"
    ) in shown
    assert 'payment "A--1": it is recorded as 1.00 USD' in shown
    assert not re.search(r" --\w|`", shown)


def test_the_page_and_approve_compare_customers_with_the_last_run_of_like_size(roles, world):
    grant(world, roles)
    names = {"a": {"Customer Name": "Ada"}, "b": {"plan_name": "Gold", "email": "b@example.org"}}

    def billed(run, **amounts):
        return [
            command(f"{run}_{who}", amount, f"cus_{who}", metadata=names.get(who), runId=run)
            for who, amount in amounts.items()
        ]

    world.stub.script("nov_d", "decline")
    for run in (billed("nov", a=1000, b=2000, c=3000, d=4000), billed("late", e=500)):
        world.publish(run)
        world.drain()
    world.run("policy", "set", "approval=on", "--yes")
    write(world, "dec.jsonl", billed("dec", a=1500, c=3000, d=4000, f=600))
    run = ("--run", "dec", "--accept", "like_recent_run")
    world.run("plan", "dec.jsonl", *run, "--html", "plan.html", expect=(0, 3))
    world.run("send", "dec.jsonl", *run)
    asked = world.run("approve", *run, "--yes", env=login(roles.approver)).stdout
    for text in (page_text(world), " ".join(asked.split())):
        for part in (
            "previous run, nov",
            "USD 4 100.00 4 91.00 -9.00 (-9.0%)",
            "New: 1 customer Customer Name Amount cus_f 6.00 USD",
            "Gone: 1 customer Customer Name Amount cus_b b@example.org 20.00 USD",
            "Changed: 1 customer Customer Name Before Now Difference cus_a Ada 10.00 USD 15.00 USD",
            "Still owing: 1 customer Customer Name Amount cus_d 40.00 USD",
        ):
            assert part in text


def test_the_ledger_writes_every_currency_as_the_program_does(world):
    world.run("migrate")
    codes = ["".join(code) for code in itertools.product(string.ascii_lowercase, repeat=3)]
    world.sql(
        "INSERT INTO chargeonce.payments (id, state, customer_id, currency, amount)"
        " SELECT code, 'succeeded', 'cus', code, 123456700 FROM unnest(%s::text[]) code",
        codes,
    )
    rows = [line.split(",") for line in world.run("export").stdout.splitlines()]
    currency, amount = rows[0].index("currency"), rows[0].index("amount_decimal")
    written = {row[currency]: f"{row[amount]} {row[currency].upper()}" for row in rows[1:]}
    texts = dict(
        world.sql(
            "SELECT currency, chargeonce.money_text(amount, currency) FROM chargeonce.payments"
        )
    )
    assert texts["usd"] == "1,234,567.00 USD"
    assert {code: text.replace(",", "") for code, text in texts.items()} == written
