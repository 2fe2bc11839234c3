"""What `plan` and `send` say of a file that can be charged, but perhaps should not be."""

import json
import os
import pty
import subprocess

from harness import CHARGEONCE, command, commands

BILLS = """Invoice,customerId,amount,currency,Status
A-1,cus_1,200.00,GBP,Awaiting Payment
A-2,cus_2,90.00,GBP,Voided
A-3,cus_3,0.20,GBP,Unpaid
A-4,cus_4,5.124,KWD,Not paid
"""


def as_json_lines(payments):
    return "".join(json.dumps(payment) + "\n" for payment in payments)


def test_a_voided_invoice_is_warned_of_and_where_leaves_it_out(world):
    given = ("-", "--field", "orderId=Invoice")
    warnings = world.run("plan", *given, "--json", stdin=BILLS).json()["warnings"]
    assert [(w["code"], w["count"], w["message"][:6]) for w in warnings] == [
        ("ignored_status", 1, "line 3"),
        ("below_minimum", 1, "line 4"),
        ("third_decimal", 1, "line 5"),
    ]
    assert (
        '"Voided" in the ignored column "Status"' in world.run("plan", *given, stdin=BILLS).stdout
    )

    sent = world.run("send", *given, "--where", "Status=Awaiting Payment", stdin=BILLS).stdout
    assert "Left out by --where: 3 rows." in sent
    assert "Warning" not in sent
    world.drain()
    world.assert_charged([command("A-1", 20000, "cus_1", currency="gbp")])


def test_a_person_at_a_terminal_is_asked_before_a_doubtful_file_is_published(world):
    book = world.directory / "bills.csv"
    book.write_text(BILLS)

    def send(typed, *flags):
        ours, theirs = pty.openpty()
        os.write(ours, typed)
        argv = [CHARGEONCE, "send", book, "--run", "dec", "--field", "orderId=Invoice", *flags]
        status = subprocess.call(argv, env=world.env, stdin=theirs, stdout=theirs, timeout=60)
        screen = os.read(ours, 4096).decode()
        os.close(ours)
        os.close(theirs)
        return status, "Voided" in screen, world.lag()

    assert send(b"n\n") == (1, True, 0)
    assert world.sql("SELECT count(*) FROM chargeonce.expected_payments") == [(0,)]
    assert send(b"y\n") == (0, True, 4)
    assert send(b"", "--yes") == (0, True, 8)
    assert send(b"", "--where", "Status=Awaiting Payment") == (0, False, 9)


def test_a_recent_run_under_new_ids_is_named(world):
    def renumbered(payments):
        return as_json_lines(p | {"orderId": f"new_{p['orderId']}"} for p in payments)

    def plan(text):
        return world.run("plan", "-", stdin=text).stdout

    def age(days):
        change = "version = version + 1, created_at = now() - make_interval(days => %s)"
        world.sql(f"UPDATE chargeonce.payments SET {change}", days)

    bills = commands(6)
    for _ in range(2):
        assert (
            "Warning"
            not in world.run("send", "-", "--run", "dec", stdin=as_json_lines(bills)).stdout
        )
    assert "100% of the new ids" in plan(renumbered(bills))
    world.drain()
    assert "in run dec" in plan(renumbered(bills + commands(5, "other")))
    assert "Warning" not in plan(renumbered(bills + commands(6, "other")))
    age(22)
    assert "Warning" not in plan(renumbered(bills))
    age(20)
    assert "in run dec" in world.run("send", "-", "--run", "jan", stdin=renumbered(bills)).stdout
