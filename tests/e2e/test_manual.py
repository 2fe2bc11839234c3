"""The README and the walk-throughs work as written: read from the Markdown and pasted into one
shell without a pause."""

import csv
import json
import os
import re
import shutil
import signal
import time

import openpyxl

from harness import ROOT, command, commands
from harness.backup import dump, restore
from harness.faults import wait_for_states
from harness.ledger import let_time_pass
from harness.manual import (
    assert_shown,
    blocks,
    command_blocks,
    finish_pasting,
    paste,
    section,
    start_pasting,
)
from harness.roles import grant

FIRST_STRIPE_ID = "pi_000000000000000000000001"


def test_the_readme(world):
    building, *using = command_blocks("README.md")
    # Not run here: tests/run.sh cannot run itself, and the quickstart has a slow test of its own.
    assert [line.split("#")[0].strip() for line in building.text.splitlines()] == [
        "deploy/quickstart.sh",
        "tests/run.sh",
    ]
    examples = [json.loads(block.text) for block in blocks("README.md") if block.language == "json"]
    world.publish(examples)
    placeholders = {
        "kafka:9092": world.env.pop("CHARGEONCE_BROKERS"),
        "postgresql://db/billing": f"postgresql:///{world.env.pop('PGDATABASE')}",
        "sk_test_...": world.env.pop("STRIPE_API_KEY"),
    }

    shell = start_pasting(world, using, placeholders)
    wait_for_states(world, succeeded=len(examples))
    os.killpg(shell.pid, signal.SIGINT)

    assert finish_pasting(world, shell) == []
    world.assert_charged(examples)


def test_a_month_end(roles, world):
    page, approver = "docs/month-end.md", {"chargeonce_approver": roles.approver}
    world.configure(stripe_rate=300)
    shutil.copy(ROOT / "docs" / "december.xlsx", world.directory)
    (columns,) = [block.text for block in blocks(page) if block.language == "ini"]
    (world.directory / "invoices.ini").write_text(columns)
    grant(world, roles)
    world.run("policy", "set", "approval=on", "cap-charge=usd=500.00", "--yes")
    world.start_worker()

    month_end = section(page, "The month end")
    shell = start_pasting(world, month_end, approver)
    assert [line.split()[0] for line in finish_pasting(world, shell)] == ["plan", "wait"]

    paid = [command(f"inv_{n:04}", 7999, f"cus_{n:04}") for n in range(1, 1001)]
    world.assert_charged(paid)
    assert sum(block.text.count("chargeonce ") for block in month_end) == 8
    assert_shown(page, ["The month end"], shell.stdout)
    assert "{" not in shell.stderr
    assert "chargeonce:" not in shell.stderr
    assert shell.stdout.count(" succeeded ") == 10
    assert "88,068.99" in (world.directory / "plan.html").read_text()
    report = openpyxl.load_workbook(world.directory / "december-report.xlsx")
    names = [row[-1] for row in report["Payments"].values if row[3] == "succeeded"]
    assert names == [f"Company {n}" for n in range(1, 1001)]

    shell = start_pasting(world, section(page, "What is left"), approver)
    assert [line.split()[0] for line in finish_pasting(world, shell)] == ["release"]
    paid += [command("inv_1001", 799_900, "cus_1001"), command("inv_1002", 7999, "cus_1002")]
    world.assert_charged(paid)
    assert_shown(page, ["What is left"], shell.stdout)
    assert "85,214.10" in (world.directory / "december.html").read_text()


def test_the_week_after(world):
    stub = world.stub
    run = [
        command(f"inv_{n}", 7999, f"cus_{n}", runId="2026-12", paymentMethodId=None)
        for n in range(1, 101)
    ]
    for n in (1, 2, 3):
        stub.script(f"inv_{n}", "decline")
    stub.script("inv_4", {"do": "decline", "decline_code": "stolen_card"})
    for n in (5, 6):
        stub.script(f"inv_{n}", "processing")
    world.publish(run)
    world.drain()
    page, mending = "docs/month-end.md", "Let customers mend their cards"
    attention = paste(world, section(page, "The week after", mending))
    assert {line.split()[0] for line in attention} <= {"retry"}
    with (world.directory / "owed.csv").open(encoding="utf-8-sig") as owed:
        assert {row["id"] for row in csv.DictReader(owed)} == {"inv_2", "inv_3", "inv_4"}

    assert stub.complete("inv_3")
    stub.customer("cus_4", payment_method="pm_new")
    stub.settle()
    stub.return_debit("inv_6")
    stub.refund("inv_7", 2000)
    dispute = stub.dispute("inv_8")
    world.sql("UPDATE chargeonce.retries SET due_at = due_at - interval '2 days'")
    world.start_worker()
    later = ("Catch up with Stripe", "Closing the month")
    shell = start_pasting(world, section(page, *later), {"dp_123": dispute})
    attention = finish_pasting(world, shell)

    world.assert_charged(run[1:])
    assert {line.split()[0] for line in attention} - {"books"} == {"wait"}
    assert_shown(page, later, shell.stdout)
    assert "Summary" in openpyxl.load_workbook(world.directory / "books.xlsx")


def test_undoing_a_run(world):
    run = [command(f"inv_{n}", 7999, f"cus_{n}", runId="2026-12") for n in range(1, 101)]
    world.publish(run[:90])
    world.drain()
    world.run("pause", "--run", "2026-12")
    world.publish(run[90:])
    world.drain(expect=3)

    world.start_worker()
    page = "docs/refunds.md"
    shell = start_pasting(world, section(page, "Undoing a run"))

    assert finish_pasting(world, shell) == []
    assert_shown(page, ["Undoing a run"], shell.stdout)
    world.assert_charged(run[:90])
    assert world.stub.summary()["refunded"] == {"usd": 90 * 7999}

    world.publish([command(f"inv_{n}", 7999) for n in (1001, 1002, 1003)])
    world.run("wait")
    assert paste(world, section(page, "A payment", "A file")) == []
    assert world.stub.summary()["refunded"] == {"usd": 90 * 7999 + 7999 + 1250 + 500 + 1000}


def test_an_outage(world):
    in_doubt = [command("order_1"), command("order_2")]
    assert world.stub.insert("cus_order_1", 1000) == FIRST_STRIPE_ID
    for sent in in_doubt:
        world.stub.script(sent["orderId"], "500")
    world.publish(in_doubt)
    world.drain(expect=3)
    let_time_pass(world, "2 days")
    world.sql(
        "UPDATE chargeonce.payments"
        " SET key_sent_at = key_sent_at - interval '2 days', version = version + 1"
    )
    stale, fresh = commands(12, "stale"), commands(20, start=3)
    producer = world.topic.producer()
    for sent in stale:
        two_days_ago_ms = int(time.time() - 2 * 86400) * 1000
        producer.produce(world.topic.name, json.dumps(sent), timestamp=two_days_ago_ms)
    assert producer.flush(60) == 0
    world.publish(fresh)

    # The workers are back only once the backlog is paused.
    pausing, *others = section("docs/recovery.md", "After an outage", "Settle what stays unknown")
    attention = paste(world, [pausing])
    world.start_worker()
    attention += paste(world, others)

    not_canceled = [sent for sent in fresh if sent["orderId"] != "order_7"]
    world.assert_charged([*stale, *not_canceled, in_doubt[1]])
    assert {line.split()[0] for line in attention} <= {"plan", "wait", "show"}
    assert (world.directory / "held.csv").read_text().count("too_old") == len(stale)
    world.run("status")


def test_migrating_from_another_consumer(world):
    typed = {"type": "payment.requested"}
    handled, waiting = commands(9, **typed), commands(5, "waiting", **typed)
    pending, never_charged = handled[7:]
    unrecorded = commands(
        2, "unrecorded", **typed
    )  # charged after its last save and its last commit
    assert world.stub.insert(pending["customerId"], pending["amountCents"]) == FIRST_STRIPE_ID
    for sent in [*handled[:7], *unrecorded]:
        metadata = {"order_id": sent["orderId"]}
        world.stub.insert(sent["customerId"], sent["amountCents"], metadata=metadata)
    old_database, old_group = world.create_database("_old"), world.group + "_old"
    with world.postgres.connect(old_database) as old:
        old.execute("""
            CREATE TABLE processed_events AS SELECT 'order_0' AS event_id;
            CREATE TABLE payment_records AS
            SELECT 'order_' || n AS order_id, 'cus_order_' || n AS customer_id,
                   1000 + n AS amount_cents,
                   CASE WHEN n < 7 THEN 'COMPLETED' ELSE 'PENDING' END AS status
            FROM generate_series(3, 8) n;
            CREATE TABLE bills AS
            SELECT 'order_' || n AS number, 'cus_order_' || n AS buyer, 1000 + n AS total,
                   'usd' AS unit, true AS paid
            FROM generate_series(1, 2) n""")
    world.publish(handled)
    world.topic.commit(old_group, world.topic.end_offsets())
    world.publish(handled[:7] + unrecorded + waiting + [command("x", type="order.cancelled")])

    taking_over = section("docs/migrating.md", "Taking over")
    *from_tables, an_hour_later = command_blocks("docs/migrating.md")[len(taking_over) :]
    attention = paste(world, taking_over, {"old-consumer": old_group})
    assert {line.split()[0] for line in attention} == {"audit", "import"}
    world.assert_charged(waiting)
    world.configure(where="type=payment.requested")

    attention = paste(world, from_tables, {"old_consumer": old_database})
    assert {line.split()[0] for line in attention} == {"import"}
    world.publish(handled[7:])
    world.drain("--group", old_group, expect=3)
    let_time_pass(world, "1 hour 1 minute")
    assert paste(world, [an_hour_later]) == []

    world.drain("--group", old_group)
    world.assert_charged([*waiting, never_charged])


def test_reconciling_and_restoring(world):
    page = "docs/recovery.md"
    headings = ("Reconciling", "Restoring", "Moving a ledger", "When Kafka changes")
    comparing, restoring, moving, accepting = (section(page, each) for each in headings)
    billed, unpaid = commands(30, runId="2026-12"), commands(3, "unpaid", runId="paused")
    world.run("migrate")
    world.run("pause", "--run", "paused")
    world.publish(billed + unpaid)
    world.drain(expect=3)
    assert paste(world, comparing) == []

    world.sql("DROP SCHEMA chargeonce CASCADE")
    world.stub.expire_keys()
    assert paste(world, restoring[:1]) == []
    worker = world.start_worker()
    assert paste(world, restoring[1:]) == ["wait"]
    worker.stop()
    world.assert_charged(billed + unpaid)

    restore(world, dump(world))
    world.drain(expect=3)
    assert paste(world, moving) == []
    world.drain()

    world.publish(commands(5, "skipped"))
    world.topic.commit(world.group, world.topic.end_offsets())
    assert paste(world, accepting) == []
    later = commands(5, "later")
    world.publish(later)
    world.drain()
    world.assert_charged(billed + unpaid + later)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", re.sub("```.*?```", "", page.read_text(), flags=re.S), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    pages = list((ROOT / "docs").glob("*.md"))
    for page in [ROOT / "README.md", ROOT / "perf/baselines/README.md", *pages]:
        for name, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            assert not anchor or anchor in anchors_of(target), (page, name, anchor)
    table = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert [page.name for page in pages if f"(docs/{page.name})" not in table] == []
