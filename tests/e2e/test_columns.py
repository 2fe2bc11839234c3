"""One file of --columns says how `plan`, `send` and `refund` read their rows."""

import pytest

from harness import command

INVOICES = """Invoice;Payer;Total;Status;Region;Contact
a;cus_a;10,00;open;eu;Ada
b;cus_b;20,00;void;eu;Bo
c;cus_c;30,00;open;us;Cy
"""
COLUMNS = """field = orderId=Invoice
field = customerId=Payer
field = "amount=Total"    # in euros
field = metadata.name=Contact
where = Status=open
currency = eur
"""
FLAG = ("--columns", "invoices.ini")


@pytest.fixture
def world(make_world):
    world = make_world(partitions=1)
    (world.directory / "invoices.csv").write_text(INVOICES)
    (world.directory / "invoices.ini").write_text(COLUMNS, "utf-8-sig", newline="\r\n")
    return world


def test_plan_send_and_refund_share_it_and_a_flag_adds_to_its_filter(world):
    planned = world.run("plan", "invoices.csv", *FLAG, "--json").json()
    assert planned["new"] == {"count": 2, "amounts": {"eur": 4000}}
    world.run("send", "invoices.csv", *FLAG, "--where=Region=eu")
    world.drain()
    world.assert_charged([command("a", 1000, "cus_a", currency="eur")])
    assert world.stub.charges()[0]["metadata"]["name"] == "Ada"

    world.run("refund", "--file=invoices.csv", *FLAG, "--where=Region=eu", "--yes")
    world.drain()
    assert world.stub.summary()["refunded"] == {"eur": 1000}


def test_it_can_change_nothing_else(world):
    for line in ("topic = other", "cap-charge = eur=0", "[kafka]\nclient.id = x", "amount = Total"):
        (world.directory / "invoices.ini").write_text(f"{COLUMNS}{line}\n")
        assert "takes only field" in world.run("send", "invoices.csv", *FLAG, expect=2).stderr
    assert (
        "absent.ini" in world.run("plan", "invoices.csv", "--columns=absent.ini", expect=2).stderr
    )
    assert "takes no --columns" in world.run("run", *FLAG, expect=2).stderr
    assert world.lag() == 0


@pytest.mark.parametrize("flag", ["--columns", "--config"])
def test_a_filter_is_never_cut_at_what_looks_like_a_comment(world, flag):
    (world.directory / "invoices.csv").write_text(INVOICES.replace(";us;", ";us #2;"))
    settings = world.directory / "invoices.ini"
    settings.write_text(COLUMNS + "where = Region!=us #2\n")
    assert "in quotes" in world.run("plan", "invoices.csv", flag, settings, expect=2).stderr
    settings.write_text(COLUMNS + 'where = "Region!=us #2"\n')
    assert world.run("plan", "invoices.csv", flag, settings, "--json").json()["new"]["count"] == 1


def test_a_column_of_cards_that_is_not_read_is_a_doubt(world):
    rows = "orderId,customerId,amount,currency,Card\na,cus_a,10,usd,\nb,cus_b,10,usd,pm_other\n"
    said = world.run("send", "-", "--yes", stdin=rows, expect=3).stdout
    assert "ignored_method: line 3" in said
    assert world.lag() == 0
    world.run("send", "-", "--field=paymentMethodId=Card", stdin=rows)
    world.drain()
    methods = {charge["id"]: charge["payment_method"] for charge in world.stub.charges()}
    assert methods == {"a": "pm_card_visa", "b": "pm_other"}
