"""`send --paused` and `canary`."""

from harness import command, commands, wait_until
from harness.console import send
from harness.roles import grant, login
from harness.stalling import gated_proxy

CANARY = ("canary", "--run=dec", "--yes")


def test_a_canary_is_the_smallest_of_each_currency_and_goes_once(world):
    dollars, euros = commands(20), commands(3, "euro", currency="eur")
    world.start_worker()
    assert not send(world, "dec", dollars[::-1] + euros, "--paused").stderr

    for _ in range(2):
        shown = world.run(*CANARY, "--limit=4").stdout
        world.assert_charged(dollars[:2] + euros[:2])
        assert " ".join(shown.split()).count("succeeded pi_") == 4
    world.run(*CANARY, "--limit=6")
    world.assert_charged(dollars[:3] + euros)

    world.run("resume", "--run=dec", "--yes")
    world.run("wait", "--run=dec")
    assert "is not paused" in world.run(*CANARY, expect=3).stdout
    world.assert_charged(dollars + euros)


def test_a_canary_passes_no_approval_and_no_cap_and_tells_of_a_decline(roles, world):
    grant(world, roles)
    world.run("policy", "set", "approval=on", "cap-charge=usd=50.00", "--yes")
    sent = [*commands(2), command("large", 9000)]
    world.stub.script("order_0", "decline")
    world.start_worker()
    send(world, "dec", sent, "--paused")
    assert "may await `approve`" in world.run(*CANARY, expect=3).stdout
    world.assert_nothing_charged()

    world.run("approve", "--run=dec", "--yes", env=login(roles.approver))
    for _ in range(2):
        assert "generic_decline" in world.run(*CANARY, expect=3).stdout
    world.assert_charged([sent[1]])
    assert "`close` ends one that has failed" in world.run("cancel", "order_0", expect=3).stderr


def test_a_file_that_is_refused_pauses_nothing(world):
    world.run("migrate")
    world.run("send", "-", "--run=dec", "--paused", stdin='{"orderId": "a"}\n', expect=1)
    world.run("send", "-", "--paused", expect=2)
    assert world.run("status", "--json").json()["paused_runs"] == []


def test_what_a_cap_holds_counts_as_part_of_the_canary(world):
    world.run("migrate")
    world.run("policy", "set", "cap-run=usd=25.00", "--yes")
    world.start_worker()
    send(world, "dec", commands(10), "--paused")
    for _ in range(2):
        assert world.run(*CANARY, "--limit=4", expect=3).stdout.count("held  ") >= 2
    reasons = "SELECT reason, count(*) FROM chargeonce.payments WHERE state = 'held' GROUP BY 1"
    assert dict(world.sql(reasons)) == {"cap_run": 2, "run_paused": 6}
    assert world.stub.summary()["charges"] == 2


def test_a_canary_that_another_overtakes_charges_no_more(world):
    sent = commands(10)
    world.start_worker()
    send(world, "dec", sent, "--paused")
    world.run("wait", "--run=dec", expect=3)
    # It has counted, and is about to choose.
    with gated_proxy(world.postgres, b"AS held_alike") as (port, reached, opened):
        late = world.spawn(*CANARY, "--limit=3", env={"PGPORT": port})
        wait_until(reached.is_set)
        world.run(*CANARY, "--limit=3")
        opened.set()
        late.wait()
    world.assert_charged(sent[:3])
