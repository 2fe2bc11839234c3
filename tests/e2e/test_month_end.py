"""A whole billing day, from finance's file to the closed books, without SQL."""

import csv
from decimal import Decimal

from harness import command, wait_until

RUN = ("--run", "2026-12")


def major(cents):
    return Decimal(cents).scaleb(-2)


def test_a_month_end_closes_to_the_cent(world):
    invoices = {f"inv_{n:03}": command(f"inv_{n:03}", 1999 + 7 * n) for n in range(400)}
    invoices["inv_large"] = command("inv_large", 250_000)
    invoices["inv_declined"] = command("inv_declined", paymentMethodId="pm_chargeDeclined")
    total = sum(invoice["amountCents"] for invoice in invoices.values())
    with (world.directory / "december.csv").open("w", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["Order ID", "Customer ID", "Amount", "Currency", "Payment Method ID"])
        for i in invoices.values():
            amount = major(i["amountCents"])
            sheet.writerow([i["orderId"], i["customerId"], amount, "USD", i["paymentMethodId"]])

    def counts():
        states = world.run("status", *RUN, "--json", expect=(0, 3)).json()["states"]
        return {name: state["count"] for name, state in states.items() if state["count"]}

    def exported(*args):
        return list(csv.DictReader(world.run("export", *RUN, *args).stdout.splitlines()))

    world.configure(cap_charge="usd=1000.00", concurrency=4)
    world.run("migrate")
    assert "inv_large" in world.run("plan", "december.csv", *RUN, expect=(0, 3)).stdout
    assert world.lag() == 0

    world.run("pause", *RUN, "--reason", "canary first")
    world.run("send", "december.csv", *RUN, "--expect", f"usd={len(invoices)}:{major(total)}")
    worker = world.start_worker()
    wait_until(lambda: counts() == {"held": len(invoices)})
    world.assert_nothing_charged()

    world.run("release", *RUN, "--limit", "5", "--yes", "--reason", "canary")
    wait_until(lambda: counts() == {"held": len(invoices) - 5, "succeeded": 5})
    assert world.stub.summary()["charges"] == 5

    world.stub.configure(latency_ms=300)
    resuming = world.spawn("resume", *RUN, "--yes")
    world.wait_for_charges(10)
    world.run("pause", "--reason", "a customer disputes an invoice")
    worker.wait_for_log("a customer disputes")
    resuming.wait(expect=(0, 3))
    wait_until(lambda: "sending" not in counts())
    unsent = [row["id"] for row in exported("--state", "queued") if row["id"][-1].isdigit()]
    disputed = invoices.pop(unsent[-1])
    world.run("cancel", disputed["orderId"], "--reason", "disputed")
    world.run("cancel", world.stub.charges()[0]["id"], expect=3)
    world.stub.configure(latency_ms=0)
    world.run("resume")

    wait_until(lambda: counts() == {"succeeded": 399, "held": 1, "declined": 1, "canceled": 1})
    world.run("status", *RUN, expect=3)
    released = world.run("release", *RUN, "--only", "cap_charge", "--yes", "--reason", "checked")
    assert "2,500.00 USD" in released.stdout
    world.run("retry", "inv_declined", "--payment-method", "pm_new", "--reason", "new card")
    wait_until(lambda: counts() == {"succeeded": 401, "canceled": 1})

    world.run("send", "december.csv", *RUN)
    wait_until(lambda: world.lag() == 0)
    worker.stop()

    world.assert_charged(invoices.values())
    moved = world.stub.summary()["amounts"]
    assert moved == {"usd": total - disputed["amountCents"]}
    status = world.run("status", *RUN, "--json").json()
    assert status["closed"]
    assert status["states"]["succeeded"]["amounts"] == moved
    assert status["books"]["usd"]["expected"] == {"count": 402, "amount": total}
    paid = exported("--state", "succeeded")
    assert {(row["stripe_id"], int(row["amount_cents"])) for row in paid} == {
        (charge["stripe_id"], charge["amount"]) for charge in world.stub.charges()
    }
