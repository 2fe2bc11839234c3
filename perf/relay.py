#!/usr/bin/env python3
"""Measures how many outbox rows a second `chargeonce relay --drain` publishes.

It uses the PostgreSQL of the PG* variables and the brokers of CHARGEONCE_BROKERS, with a database
and a topic of its own. The time includes the program's start. A run counts only if the topic then
holds every row once and the outbox has every row marked.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

PARTITIONS = 4
TIMEOUT_S = 600
FILL = """
    INSERT INTO chargeonce_outbox
        (order_id, customer_id, amount_cents, currency, payment_method_id, idempotency_key)
    SELECT 'order_' || n, 'cus_' || n, 1000 + n %% 9000, 'usd', 'pm_card_visa', gen_random_uuid()
    FROM generate_series(1, %s) n"""


@contextmanager
def database_and_topic(brokers: str) -> Iterator[str]:
    """Yields the name of both."""
    name = f"relay_benchmark_{uuid.uuid4().hex[:8]}"
    admin = AdminClient({"bootstrap.servers": brokers})
    with psycopg.connect(autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        try:
            admin.create_topics([NewTopic(name, PARTITIONS)])[name].result(TIMEOUT_S)
            yield name
        finally:
            server.execute(f"DROP DATABASE {name} (FORCE)")
            admin.delete_topics([name])[name].result(TIMEOUT_S)


def count_records(brokers: str, topic: str) -> int:
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": topic})
    try:
        partitions = (TopicPartition(topic, number) for number in range(PARTITIONS))
        return sum(consumer.get_watermark_offsets(at, TIMEOUT_S)[1] for at in partitions)
    finally:
        consumer.close()


def measure(options: argparse.Namespace, brokers: str) -> float:
    """Rows a second of one run."""
    with database_and_topic(brokers) as name, psycopg.connect(dbname=name, autocommit=True) as db:
        relay = [options.program, "relay", "--source-database", name, "--topic", name]
        subprocess.run([*relay, "--install"], check=True, stdout=subprocess.DEVNULL)
        db.execute(FILL, [options.rows])

        drain = [*relay, "--drain", "--batch-size", str(options.batch_size)]
        start = time.monotonic()
        relays = [subprocess.Popen(drain, stdout=subprocess.DEVNULL) for _ in range(options.relays)]
        statuses = [process.wait() for process in relays]
        seconds = time.monotonic() - start

        marked = db.execute("SELECT count(published_at) FROM chargeonce_outbox").fetchall()[0][0]
        records = count_records(brokers, name)
        if any(statuses) or not marked == records == options.rows:
            sys.exit(f"exit {statuses}: {marked} of {options.rows} marked, {records} in the topic")
        return float(options.rows / seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default=Path(__file__).parents[1] / "build" / "chargeonce")
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--relays", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    brokers = os.environ.get("CHARGEONCE_BROKERS") or sys.exit("set CHARGEONCE_BROKERS")

    rates = []
    for run in range(1, options.runs + 1):
        rates.append(measure(options, brokers))
        print(f"run {run}: {rates[-1]:,.0f} rows/s", flush=True)
    print(f"median: {statistics.median(rates):,.0f} rows/s")


if __name__ == "__main__":
    main()
