"""After `import --from-stripe`, nothing that Stripe shows as paid or under way is charged again."""

import time

import pytest

from harness import command, commands
from harness.faults import wait_for_states

FROM_STRIPE = ["import", "--from-stripe", "--metadata-key", "order"]


def charge(world, name, amount=1000, customer=None, **more):
    """As the earlier consumer did."""
    return world.stub.insert(customer or f"cus_{name}", amount, metadata={"order": name}, **more)


def run_import(world, *args, expect=0):
    """The totals that are not zero."""
    totals = world.run(*FROM_STRIPE, "--json", *args, expect=expect).json()
    return {name: count for name, count in totals.items() if count}


def import_records(world, *rows, expect):
    values = ", ".join(
        f"('{name}', 'cus_{name}', 1000, '{status}', {id})" for name, status, id in rows
    )
    columns = "order_id, customer_id, amount_cents, status, stripe_charge_id"
    query = f"SELECT * FROM (VALUES {values}) records ({columns})"
    world.run("import", "payment_records", "--currency", "usd", "--query", query, expect=expect)


def ledger(world):
    rows = world.sql("SELECT id, state::text, stripe_id FROM chargeonce.payments")
    return {name: (state, stripe_id) for name, state, stripe_id in rows}


def mismatches(world):
    query = "SELECT payment_id, stripe_id FROM chargeonce.mismatches WHERE closed_at IS NULL"
    return sorted(world.sql(query))


def test_each_kind_of_payment_is_recorded_once_and_only_the_unpaid_are_charged(world):
    stub, odd = world.stub, 'a\\b "c",é'
    paid = {name: charge(world, name) for name in ("paid", "twice", "refunded")}
    paid[odd] = charge(world, odd, customer="cus_odd", api="charges")
    surplus = charge(world, "twice")
    stub.refund(paid["refunded"])
    stub.refund(charge(world, "made_good"))
    paid["made_good"] = charge(world, "made_good")
    debit = charge(world, "debit", status="processing")
    held = charge(world, "authorised", status="uncaptured")
    charge(world, "declined", status="declined")
    charge(world, "x" * 256, customer="cus_long")
    stub.insert("cus_other_{n}", 500, count=150)
    totals = {"read": 161, "untagged": 150, "failed": 1, "unusable": 1}
    news = {"succeeded": 5, "processing": 2, "contradictions": 1}

    assert run_import(world, "--dry-run", expect=3) == totals | news | {"dry_run": True}
    assert world.sql("SELECT to_regnamespace('chargeonce')") == [(None,)]
    assert run_import(world, expect=3) == totals | news
    before = world.sql("SELECT * FROM chargeonce.payments ORDER BY id")
    assert run_import(world, expect=3) == totals | {"unchanged": 7}
    assert world.sql("SELECT * FROM chargeonce.payments ORDER BY id") == before

    under_way = {"debit": ("processing", debit), "authorised": ("processing", held)}
    assert ledger(world) == {name: ("succeeded", id) for name, id in paid.items()} | under_way
    assert mismatches(world) == [("twice", surplus)]

    stub.settle(debit)
    unpaid = [command("declined"), *commands(3)]
    done = [command(name) for name in [*paid, *under_way] if name != odd]
    world.publish([*done, command(odd, customer="cus_odd"), *unpaid])
    world.drain(expect=3)
    assert stub.summary()["creates"] == len(unpaid)
    assert ledger(world)["debit"] == ("succeeded", debit)

    stub.refund(surplus)
    world.run("resolve", "twice", "--close-mismatch", surplus)
    assert run_import(world, "--dry-run", expect=3)["own"] == len(unpaid)
    assert "contradictions" not in run_import(world, expect=3)
    world.run("reconcile", "--record")
    assert mismatches(world) == []
    assert world.sql("SELECT net FROM chargeonce.net_amounts WHERE id = 'refunded'") == [(0,)]


def test_stripe_settles_what_the_tables_left_open(world):
    ids = {name: charge(world, name) for name in ("pending", "nameless", "by_charge", "again")}
    by_charge = ids["by_charge"].replace("pi_", "ch_")
    debit = charge(world, "debit", status="processing")
    records = [
        *((name, "PENDING", "NULL") for name in ("pending", "debit", "unpaid")),
        ("nameless", "COMPLETED", "NULL"),
        ("by_charge", "COMPLETED", f"'{by_charge}'"),
        ("again", "COMPLETED", f"'{ids['again']}'"),
    ]
    import_records(world, *records, expect=3)
    assert run_import(world)["replaced"] == 2
    settled = {name: ("succeeded", id) for name, id in (ids | {"by_charge": by_charge}).items()}
    settled |= {"debit": ("processing", debit), "unpaid": ("unknown", None)}
    assert ledger(world) == settled
    import_records(world, *records, ("debit", "COMPLETED", "NULL"), expect=0)
    assert ledger(world) == settled

    later = charge(world, "again")
    charge(world, "ancient", created=int(time.time()) - 7200)
    world.stub.settle(debit)
    assert "charged it again" in world.run(*FROM_STRIPE, "--since", "1h", expect=3).stderr
    assert ledger(world) == settled | {"debit": ("succeeded", debit)}
    assert mismatches(world) == [("again", later)]
    world.assert_nothing_charged()


def test_a_debit_that_fails_is_declined_until_stripe_shows_another_payment(world):
    debit = charge(world, "bounced", status="processing")
    run_import(world)
    world.stub.settle(debit, succeed=False)
    world.publish([command("bounced")])
    world.drain()
    assert run_import(world) == {"read": 1, "failed": 1}
    assert ledger(world) == {"bounced": ("declined", debit)}

    second = charge(world, "bounced", status="processing")
    assert run_import(world)["replaced"] == 1
    assert ledger(world) == {"bounced": ("processing", second)}
    world.assert_nothing_charged()


def test_beside_a_worker_an_unpaid_row_gives_way_and_a_paid_one_is_a_mismatch(world):
    both = [command(name, eventId=f"evt_{name}", metadata={"order": name}) for name in "abc"]
    world.publish([*both, command("held", 9000)])
    world.start_worker("--cap-charge", "usd=50.00")
    wait_for_states(world, succeeded=3, held=1)
    doubles = [("a", charge(world, "a")), ("b", charge(world, "evt_b", customer="cus_b"))]
    world.stub.refund(charge(world, "c"))
    charge(world, "held", 9000)

    totals = run_import(world, expect=3)

    assert (totals["own"], totals["replaced"], totals["contradictions"]) == (3, 1, 2)
    assert mismatches(world) == doubles
    assert world.states() == {"succeeded": 4}
    world.assert_charged(both)


@pytest.mark.parametrize("scope", ["ledger", "customer"])
def test_the_metadata_may_name_the_order_or_the_event_in_either_scope(world, scope):
    world.configure(id_scope=scope)
    charge(world, "1", customer="cus_a")
    charge(world, "evt_2", customer="cus_a")
    run_import(world)
    new = [command("3", customer="cus_b", eventId="1")]
    if scope == "customer":
        new.append(command("1", customer="cus_c"))
    done = [command("1", customer="cus_a"), command("2", customer="cus_a", eventId="evt_2")]
    world.publish(done + new)

    assert f"{len(new) * 10}.00 USD" in world.run("plan").stdout
    world.drain()

    assert sorted(paid["customer"] for paid in world.stub.charges()) == [
        sent["customerId"] for sent in new
    ]
    assert run_import(world)["unchanged"] == 2


def test_a_wrong_key_or_half_a_listing_imports_nothing(world):
    world.stub.insert("cus_{n}", 1000, metadata={"orderId": "order_{n}"}, count=150)
    assert "orderId (150 payments)" in world.run(*FROM_STRIPE, expect=1).stderr
    world.stub.outage(403, "lists", after=1)
    result = world.run("import", "--from-stripe", "--metadata-key", "orderId", expect=1)
    assert "nothing was imported" in result.stderr
    assert world.states() == {}
    for misuse in (FROM_STRIPE[:2], ["import", "--since", "1h"], [*FROM_STRIPE, "payment_records"]):
        world.run(*misuse, expect=2)
