"""`dead-letters`: unusable records are listed, redriven through the ledger, or dismissed."""

import json

import pytest

from harness import command, commands


def letters(world, *args, expect=3):
    return world.run("dead-letters", "list", "--json", *args, expect=expect).json()["dead_letters"]


def decisions(world):
    return world.sql("SELECT action, payments, note FROM chargeonce.decisions ORDER BY id")


def test_a_redrive_after_a_settings_fix_charges_each_payment_once(make_world):
    world = make_world(partitions=1)
    bare = commands(3, currency=None)
    world.publish([*bare, bare[0], "{", command("order_1", 1001)])
    world.drain(expect=3)
    assert len(letters(world)) == 5

    unfixed = world.run("dead-letters", "redrive", "--all", "--yes", expect=3)
    assert "Redrove 0" in unfixed.stdout
    world.configure(currency="usd")
    refused = world.run("dead-letters", "redrive", "--all", stdin="n\n", expect=1)
    assert "40.03 USD" in refused.stdout
    assert world.lag() == 0
    assert len(letters(world)) == 5

    world.run("dead-letters", "redrive", "--all", "--reason=usd", stdin="y\n", expect=3)
    assert [letter["value"] for letter in letters(world)] == ["{"]
    world.run("dead-letters", "redrive", "--only=currency.missing", "--yes")
    assert world.lag() == 4
    world.drain(expect=3)
    world.assert_charged(bare)
    assert decisions(world) == [("redrive", 4, "usd")]


def test_a_corrected_command_replaces_a_record_but_never_a_payment(make_world):
    world = make_world(partitions=1)
    world.publish([command("a", 500), command("a", 600, runId="r"), command("b", 12.5)])
    world.drain(expect=3)
    (conflict,) = letters(world, "--run=r")
    (fraction,) = letters(world, "--only=amountCents.fractional")
    assert (conflict["code"], conflict["payment_id"], conflict["offset"]) == ("conflict", "a", 1)

    def correct(letter, value, expect):
        arguments = ("redrive", letter["id"], "--command", json.dumps(value))
        return world.run("dead-letters", *arguments, expect=expect)

    assert "stays open" in world.run("dead-letters", "redrive", conflict["id"], expect=3).stdout
    assert "conflicts with payment" in correct(conflict, command("a", 550), 1).stderr
    assert "amountCents" in correct(fraction, command("b", 0), 1).stderr
    assert world.lag() == 0

    corrected = json.loads(fraction["value"]) | {"amountCents": 1250}
    correct(fraction, corrected, 0)
    assert "Redrove 0" in correct(fraction, command("c"), 0).stdout
    world.run("dead-letters", "dismiss", conflict["id"], "--reason=the first amount is right")
    world.drain()
    world.assert_charged([command("a", 500), corrected])
    closed = letters(world, "--closed", expect=0)
    assert {each["offset"]: each["closed_as"] for each in closed} == {1: "dismissed", 2: "redriven"}


def test_any_bytes_are_shown_safely_and_stay_dismissed_through_a_replay(make_world):
    world = make_world(partitions=1)
    binary = b"\x1b[2J\x00\xff"
    world.publish([binary, b"", *(f"junk {n}" for n in range(58))])
    world.drain(expect=3)
    assert len(letters(world, "--limit=2")) == 2
    first, empty, *_ = sorted(letters(world, "--all"), key=lambda letter: letter["offset"])
    assert (first["value"], first["value_hex"], empty["value"]) == (None, binary.hex(), "")
    whole = world.run("dead-letters", "list", first["id"], expect=3).stdout
    assert "\x1b" not in whole
    assert "[2J\\x00" in whole
    assert "and 10 more" in world.run("dead-letters", "list", expect=3).stdout

    for wrong in (["dismiss"], ["drop"], ["dismiss", "x"], ["dismiss", "1", "--all"]):
        world.run("dead-letters", *wrong, expect=2)
    unknown = world.run("dead-letters", "dismiss", first["id"], 999, "--yes", expect=1)
    assert "there is no dead letter 999" in unknown.stderr
    world.run("dead-letters", "dismiss", "--all", expect=1)
    assert len(letters(world, "--all")) == 60

    world.run("dead-letters", "dismiss", "--all", "--yes")
    world.topic.commit(world.group, {0: 0})
    world.drain()
    assert letters(world, expect=0) == []
    assert decisions(world) == [("dismiss", 60, None)]
    world.assert_nothing_charged()


@pytest.mark.parametrize("count", [0, 3])
def test_a_listing_that_is_streamed_is_laid_out_like_any_other_json(world, count):
    world.publish(['{"é\n', b"\xff\x00", "[]"][:count])
    expect = 3 if count else 0
    world.drain(expect=expect)
    listing = world.run("dead-letters", "list", "--all", "--json", expect=expect)
    assert len(listing.json()["dead_letters"]) == listing.json()["count"] == count
    assert listing.stdout == json.dumps(listing.json(), indent=2, ensure_ascii=False) + "\n"
