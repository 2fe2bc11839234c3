#!/usr/bin/env python3
"""Counts the reads at Stripe that COUNT bank debits cost: while they are made, while they stay
open, and when they all settle. One worker runs throughout, and follows the events by itself.

It needs CHARGEONCE_BROKERS and the PG* variables.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

import rig
from rig import expect

AMOUNT = 1000
PATIENCE_S = 3600


def measure(count: int, rate: int, open_s: int, name: str, topic: str, stripe: rig.Stub) -> None:
    def reads() -> int:
        return int(stripe.ask("summary")["reads"])

    def wait_for(state: str) -> None:
        query = "SELECT count(*) FROM chargeonce.payments WHERE state = %s"
        rig.wait_until(
            lambda: ledger.execute(query, [state]).fetchall() == [(count,)], state, PATIENCE_S
        )

    before, start = reads(), time.monotonic()

    def report(phase: str) -> None:
        nonlocal before, start
        print(f"| {phase} | {time.monotonic() - start:.0f} | {reads() - before:,} |", flush=True)
        before, start = reads(), time.monotonic()

    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        rows = "".join(f"debit_{n},cus_{n},{AMOUNT},usd,pm_{n}\n" for n in range(count))
        Path(file.name).write_text(
            f"orderId,customerId,amountCents,currency,paymentMethodId\n{rows}"
        )
        send = rig.command("send", name, topic, topic, stripe, file.name, "--run=debits")
        subprocess.run(
            rig.command("migrate", name, topic, topic, stripe),
            check=True,
            stdout=subprocess.DEVNULL,
        )
        subprocess.run(send, check=True, stdout=subprocess.DEVNULL)

    stripe.post("config", faults={"processing": 1})
    start = time.monotonic()
    print("| The debits are | Seconds | Reads |\n|---|--:|--:|")
    worker = rig.command("run", name, topic, topic, stripe, f"--stripe-rate={rate}")
    with rig.running(worker), psycopg.connect(dbname=name, autocommit=True) as ledger:
        wait_for("processing")
        report("made")
        time.sleep(open_s)
        report("open")
        stripe.post("settle", succeed=True)
        wait_for("succeeded")
        report("settled")
    expect("the money at Stripe", stripe.ask("summary")["amounts"], {"usd": count * AMOUNT})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, metavar="COUNT")
    parser.add_argument("--rate", type=int, default=1000, help="the worker's --stripe-rate")
    parser.add_argument("--open", type=int, default=60, help="seconds until they settle")
    options = parser.parse_args()
    with rig.database() as name, rig.topic(4) as topic, rig.stub() as stripe:
        measure(options.count, options.rate, options.open, name, topic, stripe)


if __name__ == "__main__":
    main()
