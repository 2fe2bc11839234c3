"""Topics that hold more than commands, Kafka Connect's decimals, and records without a time."""

import json

from harness import command, commands

IN_DATA = [f"--field={name}=/data/{name}" for name in command("any")]
WANTED = "--where=type=payment.requested"
BY_HEADER = "--where=header:ce_type=payment.requested"


def event(kind, data):
    return {"specversion": "1.0", "type": kind, "source": "/shop", "id": "e", "data": data}


def binary_event(kind, data):
    return data, [("ce_specversion", "1.0"), ("ce_type", kind), ("trace", None)]


def findings(world, *flags):
    found = world.run("doctor", "--json", *flags, expect=(0, 3)).json()
    return [(each["result"], each["detail"]) for each in found if each["check"] == "records"]


def test_only_the_chosen_type_of_event_is_planned_charged_and_audited(make_world):
    world = make_world(partitions=1)
    sent = commands(3)
    world.publish([event("refund.requested", command("refund")), event("order.shipped", {})])
    world.publish([event("payment.requested", value) for value in sent])
    world.publish([{"data": command("untyped")}, {"type": "audit", "payload": {}}, None])

    assert "--where type=VALUE" in world.run("plan", *IN_DATA, expect=3).stdout
    lines = "\n".join(json.dumps(event(value["orderId"], value)) for value in sent)
    assert "--where type=VALUE" in world.run("plan", "-", *IN_DATA, stdin=lines).stdout
    [(severity, message)] = findings(world, *IN_DATA)
    assert severity == "warning"
    assert "refund.requested" in message
    assert (
        "selects none of 7" in world.run("plan", *IN_DATA, "--where=typ=x", "--where=type=y").stdout
    )
    assert findings(world, *IN_DATA, WANTED) == [
        ("ok", "--where selects 3 of the newest 7 records")
    ]
    plan = world.run("plan", "--json", *IN_DATA, WANTED).json()
    assert (plan["new"]["count"], plan["left_out"], plan["where_warning"]) == (3, 4, None)

    worker = world.drain(*IN_DATA, WANTED)

    world.assert_charged(sent)
    assert "4 left out" in worker.stdout
    assert "where_absent" in worker.stderr
    status = world.run("status", "--json").json()
    assert (status["left_out"], status["tombstones"], world.lag()) == (4, 1, 0)
    audit = world.run("audit", "--json", *IN_DATA, WANTED).json()
    assert (audit["charged_once"], audit["never_charged"], audit["left_out"]) == (3, [], 4)


def test_a_header_selects_redrives_too_and_our_own_commands_are_never_lost(make_world):
    world = make_world(partitions=1)
    paid, refund = command("paid", currency=None), command("refund", currency=None)
    world.publish([binary_event("payment.requested", paid), binary_event("refund", refund)])
    world.publish([binary_event("payment.requested", "{")])
    world.drain(expect=3)
    world.configure(currency="usd")

    redrive = world.run("dead-letters", "redrive", "--all", "--yes", BY_HEADER, expect=3)
    assert "2 stays open: --where leaves it out" in redrive.stdout
    corrected, by_file, astray = commands(3)
    world.run("dead-letters", "redrive", "3", "--command", json.dumps(corrected), BY_HEADER)
    world.run("send", "-", stdin=json.dumps(by_file))
    world.run("send", "-", "--group=another", stdin=json.dumps(astray))
    world.publish([binary_event("image", b"\x89PNG\0")])
    world.drain(BY_HEADER, expect=3)

    world.assert_charged([paid, corrected, by_file])
    letters = world.run("dead-letters", "list", "--json", expect=3).json()["dead_letters"]
    assert [letter["code"] for letter in letters] == ["currency.missing", "where.other_group"]
    assert {"key": "ce_type", "value": "refund"} in letters[0]["headers"]
    world.run("dead-letters", "redrive", str(letters[1]["id"]), BY_HEADER)
    world.drain(BY_HEADER, expect=3)
    world.assert_charged([paid, corrected, by_file, astray])


def test_a_worker_waits_while_another_of_its_group_selects_otherwise(world):
    first = world.start_worker("--where=type=a", "--where=type=b")
    first.wait_for_log("assigned")
    alike = world.start_worker("--where=type=b", "--where=type=a")
    alike.wait_for_log("assigned")
    second = world.start_worker("--where=type=c")
    second.wait_for_log("give them the same --where")
    assert "assigned" not in second.stderr
    first.stop()
    alike.stop()

    sent = commands(8, type="c")
    world.publish(sent)
    world.wait_for_charges(8)
    world.assert_charged(sent)


def test_base64_that_looks_like_a_number_is_read_as_its_schema_says(world):
    decimal = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
    schema = {"fields": [decimal | {"field": "amountCents", "parameters": {"scale": "0"}}]}
    amounts = {"fee": "BNI=", "credit": "8888"}
    world.publish({"schema": schema, "payload": command(*each)} for each in amounts.items())

    world.drain("--format=debezium", expect=3)

    world.assert_charged([command("fee", 1234)])
    assert world.sql("SELECT code FROM chargeonce.dead_letters") == [("amountCents.negative",)]


def test_a_record_without_a_timestamp_is_held_by_max_age_and_is_audited(world):
    producer = world.topic.producer()
    producer.produce(world.topic.name, json.dumps(command("undated", 700)), timestamp=-1)
    world.publish([command("dated")], producer=producer)

    plan = world.run("plan", "--json", "--max-age=7d", expect=3).json()
    assert plan["held"]["too_old"] == {"count": 1, "amounts": {"usd": 700}}
    world.drain("--max-age=7d", expect=3)
    world.assert_charged([command("dated")])
    world.run("release", "undated")
    world.drain()

    audit = world.run("audit", "--json", "--metadata-key=chargeonce_id")
    assert audit.json()["charged_once"] == 2
    assert "1 record without a timestamp" in audit.stderr
    by_time = world.run("audit", "--json", "--ledger-name=another", expect=3).json()
    assert [each["id"] for each in by_time["cannot_tell"]] == ["undated"]
