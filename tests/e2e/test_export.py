"""export."""

import csv
import io
import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from harness.ledger import insert_payment, insert_payments
from harness.paths import CHARGEONCE


@pytest.fixture
def ledger(world):
    world.run("migrate")
    return world


def read_csv(world, *flags):
    return list(csv.DictReader(io.StringIO(world.run("export", *flags).stdout, newline="")))


def read_json(world, *flags):
    return [json.loads(line) for line in world.run("export", *flags).stdout.split("\n")[:-1]]


def test_both_formats_hold_the_same_exact_amounts(ledger):
    insert_payment(ledger, "dollar", amount=999999999999, updated_at="2026-12-01 10:00+01")
    insert_payment(ledger, "yen", amount=500, currency="jpy")
    insert_payment(ledger, "early", "canceled", None)
    ledger.env |= {"PGTZ": "Asia/Tokyo", "PGDATESTYLE": "German"}

    records = read_json(ledger, "--format", "jsonl")
    assert [(r["id"], r["amount_cents"], r["amount_decimal"]) for r in records] == [
        ("dollar", 999999999999, "9999999999.99"),
        ("early", None, None),
        ("yen", 500, "500"),
    ]
    assert records[0]["updated_at"] == "2026-12-01T09:00:00.000Z"
    as_text = [{k: "" if v is None else str(v) for k, v in r.items()} for r in records]
    assert read_csv(ledger) == as_text


def test_filters_combine_and_adjacent_periods_share_no_payment(ledger):
    insert_payment(ledger, "a", run_id="nov", updated_at="2020-11-30 23:59:59.999Z")
    insert_payment(ledger, "b", "declined", run_id="dec", updated_at="2020-12-01 00:00Z")
    insert_payment(ledger, "c", "unknown", run_id="dec")
    insert_payment(ledger, "d", "held")
    for flags, ids in {
        "--run dec": "bc",
        "--state declined,succeeded": "ab",
        "--state open": "cd",
        "--until 2020-12-01": "a",
        "--since 2020-12-01": "bcd",
        "--since 24h --run dec": "c",
        "--run jan": "",
    }.items():
        assert "".join(row["id"] for row in read_csv(ledger, *flags.split())) == ids, flags
    for flags in ("--state paid", "--since 01/12/2026", "--since 1h --until 2h", "--run="):
        refused = ledger.run("export", *flags.split(), expect=2)
        assert refused.stdout == ""
        assert flags.split()[0].rstrip("=") in refused.stderr


def test_no_cell_can_run_as_a_formula(ledger):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "x;=1", "x\n=1", 'x;"=1']
    plain = ['say "hi", ok', "two\r\nlines", "日本語", "a-b=c"]
    for text in formulas + plain:
        insert_payment(ledger, text, description=text, run_id=text, reason=text, customer_id=text)

    output = ledger.run("export").stdout
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(output, newline=""), delimiter=delimiter)
        assert not [cell for row in rows for cell in row if re.match(r"\s*[-=+@]", cell)]
    ids = {row["id"] for row in read_csv(ledger)}
    assert len(ids) == len(formulas + plain)
    assert ids >= {*plain, "'=1+1"}
    assert {record["id"] for record in read_json(ledger, "--json")} == {*formulas, *plain}


def start_export(world, **streams):
    return subprocess.Popen([CHARGEONCE, "export"], env=world.env, **streams)


def test_a_reader_that_leaves_early_makes_it_fail(ledger):
    insert_payments(ledger, 5000, "dec")
    with start_export(ledger, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as export:
        export.stdout.close()
        assert export.stderr.read() == b"chargeonce: cannot write to standard output: Broken pipe\n"
    assert export.returncode == 1


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_a_large_ledger_comes_out_whole(ledger):
    """Prints time and memory: EXPORT_ROWS=10000000 pytest -m slow -s tests/e2e/test_export.py"""
    count = int(os.environ.get("EXPORT_ROWS", "1000000"))
    insert_payments(ledger, count, "dec")
    ledger.sql("ANALYZE chargeonce.payments")
    started = time.monotonic()
    lines, peak = 0, None
    with start_export(ledger, stdout=subprocess.PIPE) as export:
        while piece := export.stdout.read(1 << 20):
            lines += piece.count(b"\n")
            peak = (
                re.search(r"VmHWM:\s*(.*)", Path(f"/proc/{export.pid}/status").read_text()) or peak
            )
    print(f"{count} rows: {time.monotonic() - started:.1f} s, {peak and peak[1]} at most")
    assert (export.returncode, lines) == (0, count + 1)
