"""The digest of the page to sign binds each row, for `send` and for `approve` alike."""

import json
import re

import pytest

from harness import command, commands
from harness.roles import grant, login

RUN = ("--run", "dec")


@pytest.fixture
def world(roles, make_world):
    world = make_world(partitions=1)
    grant(world, roles)
    world.run("policy", "set", "approval=on", "--yes")
    return world


@pytest.fixture
def approve(roles, world):
    def run(*flags, expect=0):
        return world.run("approve", *RUN, *flags, "--yes", env=login(roles.approver), expect=expect)

    return run


def write(world, payments):
    path = world.directory / "run.jsonl"
    path.write_text("".join(json.dumps(payment) + "\n" for payment in payments))
    return path


def sign(world, payments, *flags):
    """Returns the flags that bind a command to the page."""
    said = world.run("plan", write(world, payments), *RUN, "--html", "page.html", *flags).stdout
    page = (world.directory / "page.html").read_text().split("Signed for")[1]
    digest = re.search(r"amount: (\w+)", page)[1]
    assert f"add --expect digest={digest}\n" in said
    return ["--expect", f"digest={digest}", *flags]


def send(world, payments, *flags, expect=0):
    return world.run("send", write(world, payments), *RUN, *flags, expect=expect)


def test_every_command_shows_the_same_digest_and_the_log_keeps_it(world, approve):
    sent = commands(3) + commands(2, "euro", currency="eur")
    flags = sign(world, sent)
    digest = json.loads(world.run("plan", write(world, sent), "--json").stdout)["digest"]
    assert flags == ["--expect", f"digest={digest}"]
    line = f"Digest: {digest}\n"
    assert line in world.run("plan", write(world, sent), *flags).stdout
    assert line in send(world, sent[::-1], *flags).stdout
    assert line in approve(*flags).stdout
    world.drain()
    world.assert_charged(sent)
    logged = world.sql("SELECT action FROM chargeonce.decisions WHERE digest = %s", digest)
    assert sorted(logged) == [("approve",), ("send",)]
    approve(*flags)  # as after an interruption


@pytest.mark.parametrize("member", ["amountCents", "customerId", "orderId"])
def test_a_column_that_was_sorted_alone_is_neither_sent_nor_approved(world, approve, member):
    signed = commands(4)
    flags = sign(world, signed)
    mixed = [row | {member: other[member]} for row, other in zip(signed, signed[::-1], strict=True)]

    assert "The rows differ" in world.run("plan", write(world, mixed), *flags, expect=3).stdout
    assert "says digest" in send(world, mixed, *flags, expect=1).stderr
    send(world, mixed)
    for _ in ("before workers have read it", "after"):
        assert "says digest" in approve(*flags, expect=1).stderr
        world.drain(expect=3)
    world.assert_nothing_charged()


def test_the_flags_fit_a_file_of_which_some_rows_are_paid(world, approve):
    sent = commands(5)
    world.publish(sent[:2])
    world.drain()
    flags = sign(world, sent)
    send(world, sent, *flags)
    world.publish([command("stray", runId="dec")])
    world.drain(expect=3)

    assert "nothing was approved" in approve(*flags, expect=1).stderr
    world.run("cancel", "stray")
    shown = approve(*flags).stdout

    assert "3  30.09 USD" in shown
    assert flags[-1].removeprefix("digest=") in shown
    world.drain()
    world.assert_charged(sent)


def test_a_page_approves_no_other_file_of_the_run(world, approve):
    first, second, third, fourth = (commands(2, name) for name in "abcd")
    for file in (first, second):
        flags = sign(world, file)
        send(world, file, *flags)
        assert "Approved 2 payments" in approve(*flags).stdout
    flags = sign(world, third)
    send(world, third, *flags)
    send(world, fourth)

    assert "Several files were sent" in approve(*flags, expect=1).stderr
    world.drain(expect=3)
    world.assert_charged(first + second)

    approve(*sign(world, first + second + third + fourth))
    world.drain()
    world.assert_charged(first + second + third + fourth)


def test_a_payment_that_is_not_as_its_file_has_it_is_not_approved(world, approve):
    sent = commands(3)
    flags = sign(world, sent)
    world.publish([sent[1] | {"amountCents": 99_000, "runId": "dec"}])
    send(world, sent, *flags)
    world.drain(expect=3)

    for given in (flags, []):
        assert "file that was sent for order_1;" in approve(*given, expect=1).stderr
    world.run("cancel", "order_1")
    approve(*flags)
    world.drain(expect=(0, 3))
    world.assert_charged([sent[0], sent[2]])


@pytest.mark.parametrize("run_flags", [RUN, ()], ids=["by_flag", "by_column"])
def test_the_approver_sees_the_doubts_that_were_accepted(world, approve, run_flags):
    earlier = [row | {"orderId": f"old_{n}", "runId": "nov"} for n, row in enumerate(commands(3))]
    world.run("send", write(world, earlier))
    sent = commands(3, runId="dec")
    sent[0]["status"] = "Voided"
    accept = ["--accept", "ignored_status", "--accept", "like_recent_run"]
    flags = sign(world, sent, *accept)
    page = (world.directory / "page.html").read_text()
    assert "speaks against charging; see line 1." in page
    assert "ignored_status" not in page
    world.run("send", write(world, sent), *run_flags, *flags)

    approve("--accept", "nonsense", expect=2)
    assert "with --accept: ignored_status, like_recent_run." in approve(*flags).stdout

    assert world.sql("SELECT accepted FROM chargeonce.decisions WHERE action = 'approve'") == [
        (["ignored_status", "like_recent_run"],)
    ]
    world.drain(expect=3)
    assert "  ignored_status, like_recent_run  " in world.run("show", "order_0").stdout
    world.assert_charged(sent)
