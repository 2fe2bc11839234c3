#!/usr/bin/env python3
"""Measures the time and peak memory of plan, send, status, export and show for ROWS payments.

It needs CHARGEONCE_BROKERS and the PG* variables, makes a database and a topic of its own there,
and removes them. Nothing is charged. Allow 1 KB of disk for each row.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

import rig
from rig import expect

PARTITIONS = 8
# Every cap is set and none is reached, so that plan keeps all the totals that it can keep.
CAPS = [f"--cap-{cap}=usd=9999999999" for cap in ("charge", "customer-day", "run", "day")]
PAY_ALL = """
    INSERT INTO chargeonce.payments (id, customer_id, amount, currency, run_id, state, stripe_id)
    SELECT id, customer_id, amount, currency, run_id, 'succeeded', 'pi_' || id
    FROM chargeonce.expected_payments;

    INSERT INTO chargeonce.stripe_ids (bucket, hashes, payment_ids)
    SELECT -1, array_agg(hashtext(stripe_id)), array_agg(id) FROM chargeonce.payments
    GROUP BY left(id, -3)
"""


def write_file(path: Path, rows: int) -> int:
    """Each row has its own id and customer, which costs the most memory. Returns the total."""
    total = 0
    with path.open("w") as file:
        file.write("Order ID,Customer ID,Amount,Currency\n")
        for n in range(rows):
            cents = 100 + n * 7919 % 9900
            total += cents
            file.write(f"inv_{n:09},cus_{n:014},{cents // 100}.{cents % 100:02},USD\n")
    return total


class Meter:
    def __init__(self, ledger: str, topic: str, rows: int, output: Path) -> None:
        self.rows, self.output = rows, output
        self.env = os.environ | {
            "PGDATABASE": ledger,
            "CHARGEONCE_TOPIC": topic,
            "CHARGEONCE_GROUP": topic,
        }
        self.env["CHARGEONCE_STRIPE_URL"] = "http://127.0.0.1:9"

    def run(self, label: str, *arguments: str) -> Path:
        """Prints a row of the table, and returns the file that holds the command's output."""
        start = time.monotonic()
        with self.output.open("wb") as output:
            process = subprocess.Popen([rig.CHARGEONCE, *arguments], env=self.env, stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        elapsed = time.monotonic() - start
        expect(f"the exit status of {label}", process.returncode, 0)
        cpu = usage.ru_utime + usage.ru_stime
        print(
            f"| {label} | {self.rows:,} | {elapsed:.1f} | {cpu:.1f} "
            f"| {cpu / self.rows * 1e6:.1f} | {usage.ru_maxrss * 1024 / 1e6:.0f} |",
            flush=True,
        )
        return self.output


def measure(rows: int, name: str, topic: str, directory: Path) -> None:
    file = directory / "payments.csv"
    total = write_file(file, rows)
    everything = {"count": rows, "amounts": {"usd": total}}
    meter = Meter(name, topic, rows, directory / "output")
    print("| Command | Rows | Seconds | CPU seconds | CPU µs a row | Peak MB |")
    print("|---|--:|--:|--:|--:|--:|")

    plan = meter.run("plan FILE, every cap set", "plan", str(file), "--run=r", "--json", *CAPS)
    expect("the file's plan", json.loads(plan.read_text())["new"], everything)
    meter.run("send", "send", str(file), "--run=r")
    plan = meter.run("plan of the backlog, every cap set", "plan", "--json", *CAPS)
    expect("the backlog's plan", json.loads(plan.read_text())["new"], everything)

    with psycopg.connect(dbname=name, autocommit=True) as ledger:
        expected = ledger.execute("SELECT count, amount FROM chargeonce.run_expectations")
        expect("the run's expectation", expected.fetchall(), [(rows, total)])
        ledger.execute(PAY_ALL)
        ledger.execute("VACUUM ANALYZE")
    meter.run("status --run", "status", "--run=r")
    with meter.run("export", "export", "--run=r").open("rb") as lines:
        expect("the number of exported rows", sum(1 for _ in lines) - 1, rows)
    measure_show(rows, name, meter)


def measure_show(rows: int, name: str, meter: Meter) -> None:
    """`sync` sorts the Stripe ids, as a running worker would have."""
    with rig.stub() as stripe:
        meter.env["STRIPE_API_KEY"] = "sk_test_perf"
        meter.run("sync, sorting every Stripe id", "sync", "--stripe-url", stripe.url)
    with psycopg.connect(dbname=name, autocommit=True) as ledger:
        ledger.execute("VACUUM ANALYZE chargeonce.stripe_ids")
    for label, prefix in [("its id", ""), ("its Stripe id", "pi_")]:
        times = []
        for n in range(0, rows, max(rows // 20, 1)):
            argv = [str(rig.CHARGEONCE), "show", f"{prefix}inv_{n:09}", "--json"]
            start = time.monotonic()
            shown = subprocess.run(argv, env=meter.env, check=True, capture_output=True)
            times.append(time.monotonic() - start)
            expect("the payment shown", json.loads(shown.stdout)["id"], f"inv_{n:09}")
        print(f"\nshow by {label}: a median of {statistics.median(times) * 1000:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, metavar="ROWS")
    options = parser.parse_args()
    with (
        rig.database() as name,
        rig.topic(PARTITIONS) as topic,
        tempfile.TemporaryDirectory() as directory,
    ):
        measure(options.rows, name, topic, Path(directory))


if __name__ == "__main__":
    main()
