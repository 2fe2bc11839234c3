"""`chargeonce doctor` names each fault with its fix, and changes nothing."""

import json
import re

import pytest

from harness import commands
from harness.paths import ROOT
from harness.proxy import proxy
from harness.tls import free_port
from harness.world import API_KEY


def problems(world, *args, expect, **options):
    """{check: "result: detail"} of every finding that is not ok."""
    findings = world.run("doctor", "--json", *args, expect=expect, **options).json()
    return {f["check"]: f"{f['result']}: {f['detail']}" for f in findings if f["result"] != "ok"}


def test_a_sound_setup_passes_and_nothing_changes(world):
    world.publish(commands(7))
    assert "no ledger yet" in world.run("doctor").stdout
    assert world.sql("SELECT to_regnamespace('chargeonce')") == [(None,)]

    world.run("migrate")
    lines = world.run("doctor").stdout.splitlines()

    assert {line.split()[0] for line in lines} == {"ok"}
    assert " ".join(line.split()[1] for line in lines) == (
        "brokers topic retention compaction offsets "
        "database database-clock writable durable schema rights "
        "stripe-key stripe-account stripe-read stripe-write stripe-clock"
    )
    assert "a lag of 7" in lines[4]
    assert world.sql("SELECT stripe_account, stripe_live FROM chargeonce.ledger") == [(None, None)]
    assert world.committed() == {}
    assert world.stub.payments() == []


def test_one_fault_does_not_hide_the_next(world):
    world.stub.api_key(API_KEY, "invalid")
    found = problems(world, "--topic", "no_such_topic", expect=1, env={"PGPORT": free_port()})

    assert list(found) == ["topic", "database", "stripe-key"]
    assert "no_such_topic" in found["topic"]
    assert "PostgreSQL is down or cannot be reached" in found["database"]


def test_topics_that_can_lose_commands(make_world):
    world = make_world(config={"cleanup.policy": "compact,delete", "retention.ms": "7200000"})
    found = problems(world, expect=3)
    assert list(found) == ["retention", "compaction"]
    assert "after 2 h" in found["retention"]
    assert "cleanup.policy=delete" in found["compaction"]

    small = world.create_topic("_small", config={"retention.bytes": "1000000"})
    assert "retention.bytes=-1" in problems(world, "--topic", small.name, expect=3)["retention"]


def test_offsets_outside_the_log(make_world):
    world = make_world(partitions=1)
    world.publish(commands(10))
    world.topic.commit(world.group, {0: 2})
    world.topic.delete_before({0: 6})
    problem = problems(world, expect=1)["offsets"]
    assert "offsets 2 to 5 were removed" in problem
    assert "resume --accept-offsets" in problem

    world.topic.commit(world.group, {0: 11})
    assert "ends at offset 10" in problems(world, expect=1)["offsets"]


@pytest.mark.parametrize(
    ("setting", "check"),
    [("synchronous_commit=off", "durable"), ("default_transaction_read_only=on", "writable")],
)
def test_a_database_that_cannot_keep_the_ledger(world, setting, check):
    world.sql(f'ALTER DATABASE "{world.database}" SET {setting}')
    found = problems(world, expect=1)
    assert list(found) == [check]
    assert setting.split("=")[0] in found[check]


def test_a_standby_without_fsync(make_world, private_postgres):
    world = make_world(postgres=private_postgres)
    (private_postgres.directory / "postgres" / "data" / "standby.signal").touch()
    private_postgres.configure("fsync = off")
    private_postgres.restart()

    found = problems(world, expect=1)
    assert "standby" in found["writable"]
    assert "turn on fsync" in found["durable"]


def test_storage_that_needs_no_full_page_writes_is_only_warned_of(make_world, private_postgres):
    world = make_world(postgres=private_postgres)
    private_postgres.configure("fsync = on\nfull_page_writes = off")
    private_postgres.restart()

    found = problems(world, expect=3)
    assert found["pages"].startswith("warning")
    assert "Neon" in found["pages"]
    assert "durable" not in found


def test_the_wrong_ledger(world):
    world.run("migrate")
    assert "--ledger-name" in problems(world, "--ledger-name", "other", expect=1)["schema"]

    world.sql("UPDATE chargeonce.ledger SET stripe_account = 'acct_other', stripe_live = false")
    world.sql("INSERT INTO chargeonce.pauses VALUES ('operator', E'audit\\x1b[2J')")
    found = problems(world, expect=1)
    assert "acct_other" in found["stripe-account"]
    assert "audit" in found["pause"]
    assert "\x1b" not in world.run("doctor", expect=1).stdout

    world.sql("INSERT INTO chargeonce.migrations VALUES (9999)")
    assert "upgrade chargeonce" in problems(world, expect=1)["schema"]


def refusing(world, pattern, status=403, **error):
    """A proxy that refuses the requests whose "METHOD target" starts with the pattern."""
    body = json.dumps({"error": {"type": "invalid_request_error", "message": "No."} | error})

    def answer(request):
        if re.match(pattern, f"{request.method} {request.target}"):
            return status, {}, body.encode()
        return request.send(world.stub.url)

    return proxy(world, answer)


# What is refused, with which API, the finding, and the permission that it names.
PERMISSIONS = [
    ("GET /v1/account", "", "warning stripe-key", "Accounts: read", "connected_account_read"),
    ("GET /v1/payment_i", "", "failure stripe-read", "PaymentIntents: read", "payment_intent_read"),
    (
        "GET /v1/charges",
        "charges",
        "failure stripe-read",
        "Charges and Refunds: read",
        "charge_read",
    ),
    ("GET /v1/customers", "", "warning stripe-read", "Customers: read", "customer_read"),
    ("GET /v1/events", "", "warning stripe-events", "Events: read", "event_read"),
    ("GET /v1/refunds", "", "warning stripe-events", "Charges and Refunds: read", "charge_read"),
    ("GET /v1/disputes", "", "warning stripe-events", "Disputes: read", "dispute_read"),
    ("GET /v1/balance[^&]*$", "", "warning stripe-fees", "Balance: read", "balance_read"),
    (
        "GET .*data.source",
        "",
        "warning stripe-fees",
        "Balance transaction sources: read",
        "balance_transaction_source_read",
    ),
    ("GET /v1/payouts", "", "warning stripe-fees", "Payouts: read", "payout_read"),
    ("POST", "", "failure stripe-write", "PaymentIntents: write", "payment_intent_write"),
    ("POST", "charges", "failure stripe-write", "Charges and Refunds: write", "charge_write"),
]


def test_each_missing_permission_is_named_as_stripe_and_the_manual_name_it(world):
    manual = (ROOT / "docs/install.md").read_text()
    for pattern, api, finding, name, permission in PERMISSIONS:
        result, check = finding.split()
        with refusing(world, pattern) as exchanges:
            flag = f"--stripe-api={api or 'payment-intents'}"
            found = problems(world, flag, expect=1 if result == "failure" else 3)
        assert list(found) == [check], pattern
        assert found[check].startswith(f"{result}: the key may not ")
        assert found[check].endswith(f'"{name}" ({permission})')
        assert f"{name} (`{permission}`)" in manual
        assert [request.body for request, _ in exchanges if request.method == "POST"] == [b""]


def test_a_read_that_fails_is_not_blamed_on_a_permission(world):
    world.stub.outage(502, "balance")
    assert "try again" in problems(world, expect=3)["stripe-fees"]


@pytest.mark.parametrize(
    ("pattern", "status", "check"),
    [("POST", 400, "stripe-write"), ("GET /v1/payouts", 403, "stripe-fees")],
)
def test_a_key_that_is_tagged_for_agents(world, pattern, status, check):
    with refusing(world, pattern, status, code="approval_required"):
        assert "tagged for agents; do not use it" in problems(world, expect=1)[check]


def test_a_database_clock_that_is_off(world):
    world.sql(f'ALTER DATABASE "{world.database}" SET search_path = public, pg_catalog')
    world.sql(
        "CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz"
        " RETURN now() - interval '1000.5 seconds'"
    )
    assert re.search(r"is 100\d s behind", problems(world, expect=3)["database-clock"])
