#!/usr/bin/env python3
"""Measures the peak memory of commands on large records that compress well.

It uses the PostgreSQL of the PG* variables and the brokers of CHARGEONCE_BROKERS, with databases
and topics of its own. A worker's figure counts only if the stub has charged every command once.
"""

import argparse
import json
import time
from collections.abc import Iterable
from contextlib import suppress

from confluent_kafka import Producer

import rig

PARTITIONS = 4
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
LETTER_BYTES = 900_000


def command(number: int, padding: int) -> bytes:
    fields = {
        "orderId": f"order_{number}",
        "customerId": f"cus_{number}",
        "amountCents": 1000,
        "currency": "usd",
        "paymentMethodId": "pm_card_visa",
        "note": "x" * padding,
    }
    return json.dumps(fields).encode()


def publish(topic: str, records: Iterable[bytes], codec: str, batch_bytes: int) -> None:
    producer = Producer(
        {
            "bootstrap.servers": rig.brokers(),
            "compression.type": codec,
            "batch.size": batch_bytes,
            "linger.ms": 100,
            "queue.buffering.max.messages": 0,
        }
    )
    for number, record in enumerate(records):
        producer.produce(topic, record, partition=number % PARTITIONS)
    rig.expect("the number of unpublished records", producer.flush(rig.PATIENCE_S), 0)


def measure(name: str, argv: rig.Arguments, statuses: tuple[int, ...] = (0,)) -> None:
    peak_mb, cpu_s, start = 0.0, 0.0, time.monotonic()
    with rig.running(argv) as process:
        while process.poll() is None:
            with suppress(IndexError):  # it has just ended
                peak_mb, cpu_s = rig.peak_mb(process.pid), rig.cpu_s(process.pid)
            time.sleep(0.05)
    rig.expect(f"a good end of {name}", process.returncode in statuses, True)
    seconds = time.monotonic() - start
    print(f"{name:30} {peak_mb:5.0f} MB {seconds:6.1f} s {cpu_s:6.1f} s of CPU", flush=True)


def measure_backlog(options: argparse.Namespace, codec: str) -> None:
    with rig.database() as ledger, rig.topic(PARTITIONS) as topic, rig.stub() as stub:
        records = (command(number, options.padding) for number in range(options.commands))
        publish(topic, records, codec, options.batch_bytes)
        places = ["--database", ledger, "--topic", topic, "--stripe-url", stub.url]
        measure(f"{codec}: plan", [rig.CHARGEONCE, "plan", *places, "--group", topic], (0, 3))
        drain = rig.command("run", ledger, topic, topic, stub, "--drain", "--stripe-rate", "0")
        measure(f"{codec}: run --drain", drain)
        rig.expect("the number of charges", stub.ask("summary")["charges"], options.commands)
        rig.expect("the ids charged twice", stub.ask("summary")["charged_twice"], [])
        measure(f"{codec}: audit", [rig.CHARGEONCE, "audit", *places], (0, 3))


def measure_dead_letters(count: int) -> None:
    with rig.database() as ledger, rig.topic(PARTITIONS) as topic, rig.stub() as stub:
        publish(topic, (b"\xff" * LETTER_BYTES for _ in range(count)), "zstd", 1_000_000)
        measure(
            "dead letters: run --drain",
            rig.command("run", ledger, topic, topic, stub, "--drain"),
            (3,),
        )
        listing = ["dead-letters", "list", "--all", "--json", "--database", ledger]
        measure("dead letters: list", [rig.CHARGEONCE, *listing], (3,))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--codecs", nargs="*", choices=CODECS, default=CODECS)
    parser.add_argument("--commands", type=int, default=6000)
    parser.add_argument("--padding", type=int, default=100_000, help="bytes in each command")
    parser.add_argument("--batch-bytes", type=int, default=1_000_000, help="of the producer")
    parser.add_argument("--dead-letters", type=int, default=300)
    options = parser.parse_args()
    for codec in options.codecs:
        measure_backlog(options, codec)
    if options.dead_letters:
        measure_dead_letters(options.dead_letters)


if __name__ == "__main__":
    main()
