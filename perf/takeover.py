#!/usr/bin/env python3
"""Measures the peak memory of `audit` and `import --from-stripe` on a long history.

It uses the PostgreSQL of the PG* variables and the brokers of CHARGEONCE_BROKERS. A figure counts
only if the command's report is exactly right.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from confluent_kafka import Producer

import rig

PARTITIONS = 4
DOUBLES = 100
INSERTED_AT_ONCE = 500_000


def names(count: int) -> Iterator[str]:
    return (f"{n // INSERTED_AT_ONCE}_{n % INSERTED_AT_ONCE}" for n in range(count))


def publish(topic: str, count: int, customer: str) -> None:
    settings = {"compression.type": "lz4", "linger.ms": 100, "queue.buffering.max.messages": 0}
    producer = Producer({"bootstrap.servers": rig.brokers(), **settings})
    for n, name in enumerate(names(count)):
        fields = {
            "orderId": f"order_2026_{name}",
            "eventId": f"00000000-0000-4000-8000-{name:0>12}",
            "customerId": customer.format(name),
            "amountCents": 1000,
            "currency": "usd",
        }
        producer.produce(topic, json.dumps(fields).encode())
        if n % 100_000 == 0:
            producer.flush(rig.PATIENCE_S)
    rig.expect("the number of unpublished records", producer.flush(rig.PATIENCE_S), 0)


def charge(stub: rig.Stub, count: int, customer: str) -> None:
    for first in range(0, count, INSERTED_AT_ONCE):
        name = f"{first // INSERTED_AT_ONCE}_{{n}}"
        stub.post(
            "payments",
            customer=customer.format(name),
            amount=1000,
            metadata={"order_id": f"order_2026_{name}"},
            count=min(count - first, INSERTED_AT_ONCE),
        )


def measure(name: str, argv: rig.Arguments) -> Any:
    start = time.monotonic()
    with tempfile.TemporaryFile() as output, rig.running(argv, output.fileno()) as process:
        peak_mb = 0.0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(IndexError):  # it has just ended
                peak_mb = rig.peak_mb(process.pid)
            time.sleep(0.05)
        cpu_s, seconds = ended[2].ru_utime + ended[2].ru_stime, time.monotonic() - start
        print(f"{name:20} {peak_mb:5.0f} MB {seconds:6.1f} s {cpu_s:6.1f} s of CPU", flush=True)
        output.seek(0)
        return json.load(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", type=int)
    parser.add_argument("--one-customer", action="store_true")
    parser.add_argument("--only-audit", action="store_true")
    options = parser.parse_args()
    count = options.commands
    customer = "cus_only" if options.one_customer else "cus_{}"
    with rig.database() as ledger, rig.topic(PARTITIONS) as topic, rig.stub() as stub:
        publish(topic, count, customer)
        charge(stub, count, customer)
        charge(stub, DOUBLES, customer)
        flags = [
            "--metadata-key",
            "order_id",
            "--stripe-rate",
            "0",
            "--stripe-endpoint-rate",
            "0",
            "--json",
        ]
        report = measure("audit", rig.command("audit", ledger, topic, topic, stub, *flags))
        found = report["charged_once"], len(report["charged_twice"])
        rig.expect("the orders charged once and twice", found, (count - DOUBLES, DOUBLES))
        if options.only_audit:
            return
        argv = rig.command("import", ledger, topic, topic, stub, "--from-stripe", *flags)
        totals = measure("import --from-stripe", argv)
        found = totals["succeeded"], totals["contradictions"]
        rig.expect("the payments and doubles imported", found, (count, DOUBLES))


if __name__ == "__main__":
    main()
