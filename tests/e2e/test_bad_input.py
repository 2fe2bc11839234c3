"""A bad record becomes a dead letter and holds nobody up. Odd text stays text everywhere."""

import json
import re

from harness import command, commands

ODD = "a&amount=1 %41%s+'\";--\\{,}NULL\r\nX-Forged: 1\x1b[31m é😀"


def spoiled(old, new):
    record = json.dumps(command("bad", 4999, description="text")).encode()
    assert record.count(old) == 1
    return record.replace(old, new)


# The record, its code, and what its reason must name.
BAD = [
    (spoiled(b'xt"}', b""), "json.cut_off", "description"),
    (spoiled(b"text", b"caf\xe9"), "json.utf8", "description"),
    (spoiled(b"cus_bad", rb"cus\u0000"), "json.nul", "customerId"),
    (spoiled(b"4999", b"49\x0099"), "json.nul", "amountCents"),
    (spoiled(b"4999", b'4999, "amountCents": 1'), "json.repeated_key", "amountCents"),
    (spoiled(b'"text"', b"[" * 40 + b"]" * 40), "json.too_deep", "description"),
    (spoiled(b'"text"', b"[" * 100_000), "json.too_deep", "description"),
    (command("bad", padding="x" * 256 * 1024), "record.too_large", "262144"),
    (b"", "record.empty", "empty"),
    (command("bad", orderId=None), "orderId.missing", "orderId"),
    (command("bad", customerId=None), "customerId.missing", "customerId"),
    (command("bad", amountCents=None), "amountCents.missing", "amountCents"),
    (command("bad", currency=None), "currency.missing", "--currency"),
    (command("bad", 49.99), "amountCents.fractional", "amountCents 49.99"),
    (command("bad", 0), "amountCents.zero", "amountCents 0"),
    (command("bad", -4999), "amountCents.negative", "amountCents -4999"),
    (command("bad", 10**12), "amountCents.too_large", "amountCents 1000000000000"),
    (command("bad", 2**64 + 4999), "amountCents.too_large", str(2**64 + 4999)),
    (command("bad", idempotencyKey="k\r\nX-Forged: 1"), "idempotencyKey.invalid", "idempotencyKey"),
    (command("bad", metadata={"chargeonce_id": "x"}), "metadata.reserved", "chargeonce_id"),
    (command("order_0", 2000), "conflict", "1000 usd"),
]


def test_each_bad_record_is_kept_with_its_reason_and_its_neighbours_are_charged(make_world):
    world = make_world(partitions=1)
    good = commands(len(BAD) + 1)
    records = [good[0]]
    for (bad, _, _), neighbour in zip(BAD, good[1:], strict=True):
        records += [bad, neighbour]
    world.publish([*records, None])

    world.drain(expect=3)

    world.assert_charged(good)
    assert world.stub.summary()["creates"] == len(good)
    assert world.lag() == 0
    published = [message.value() for message in world.topic.read()]
    letters = world.sql(
        'SELECT "offset", value, code, reason FROM chargeonce.dead_letters ORDER BY 1'
    )
    assert [letter[:3] for letter in letters] == [
        (2 * n + 1, published[2 * n + 1], code) for n, (_, code, _) in enumerate(BAD)
    ]
    for (*_, reason), (*_, named) in zip(letters, BAD, strict=True):
        assert named in reason
    assert world.sql("SELECT count FROM chargeonce.tallies WHERE name = 'tombstones'") == [(1,)]

    # A replay adds no dead letter, and none of them has used up the id.
    corrected = command("bad", 4999)
    world.publish([corrected])
    world.drain("--group", world.group + "_replay", expect=3)
    world.assert_charged([*good, corrected])
    assert world.run("status", "--json", expect=3).json()["dead_letters"] == len(BAD)


def test_odd_text_reaches_stripe_and_the_ledger_intact(world):
    key = "k&=%41 '\"\\{,};"
    metadata = {"k&=% é\r\n": ODD}
    every_field = command(
        ODD,
        customer=f"cus_{ODD}",
        eventId=f"event {ODD}",
        runId=f"run {ODD}",
        paymentMethodId=f"pm_{ODD}",
        description=ODD,
        metadata=metadata,
        idempotencyKey=key,
    )
    in_a_path = command("default method", customer=f"cus?x=1#{ODD}", paymentMethodId=None)
    array_syntax = [command(text) for text in ("NULL", "{a,b}", '"', "\\", " ", "a", "A", "a ")]
    sent = [every_field, in_a_path, *array_syntax]
    world.stub.customer(in_a_path["customerId"], payment_method="pm_own")
    world.publish(sent + sent)

    world.drain()

    world.assert_charged(sent)
    (charge,) = world.stub.charges(ODD)
    assert (charge["description"], charge["payment_method"], charge["key"]) == (
        ODD,
        f"pm_{ODD}",
        key,
    )
    ours = {"chargeonce_id": ODD, "chargeonce_attempt": "1", "chargeonce_ledger": "default"}
    assert charge["metadata"] == metadata | ours
    assert world.stub.charges("default method")[0]["payment_method"] == "pm_own"
    assert world.sql(
        "SELECT customer_id, event_id, run_id, description, metadata::json, idempotency_key"
        " FROM chargeonce.payments WHERE id = %s",
        ODD,
    ) == [(f"cus_{ODD}", f"event {ODD}", f"run {ODD}", ODD, metadata, key)]
    assert world.run("show", ODD, "--json").json()["id"] == ODD


def test_a_look_up_finds_an_odd_id_and_no_log_line_is_forged(world):
    doubtful = command(ODD)
    world.stub.script(ODD, {"do": "500_late", "ms": 1})
    world.publish([doubtful, command(ODD, 2000), command("bad", currency=ODD)])

    worker = world.drain(expect=3)

    world.assert_charged([doubtful])
    assert world.states() == {"succeeded": 1}
    shown = world.run("show", ODD).stdout
    listed = world.run("dead-letters", "list", expect=(0, 3)).stdout
    for output in (worker.stderr, shown, listed):
        assert "X-Forged" in output
        assert not re.search(r"^X-Forged|[\r\x1b]", output, re.MULTILINE)
