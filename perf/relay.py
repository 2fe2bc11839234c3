#!/usr/bin/env python3
"""Measures how many outbox rows a second `chargeonce relay --drain` publishes.

It uses the PostgreSQL of the PG* variables and the brokers of CHARGEONCE_BROKERS, with a database
and a topic of its own. The time includes the program's start. A run counts only if the topic then
holds every row once and the outbox has every row marked.
"""

import argparse
import statistics
import subprocess
import sys
import time

import psycopg
from confluent_kafka import Consumer, TopicPartition

import rig

PARTITIONS = 4
FILL = """
    INSERT INTO chargeonce_outbox
        (order_id, customer_id, amount_cents, currency, payment_method_id, idempotency_key)
    SELECT 'order_' || n, 'cus_' || n, 1000 + n %% 9000, 'usd', 'pm_card_visa', gen_random_uuid()
    FROM generate_series(1, %s) n"""


def count_records(brokers: str, topic: str) -> int:
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": topic})
    try:
        partitions = (TopicPartition(topic, number) for number in range(PARTITIONS))
        return sum(consumer.get_watermark_offsets(at, rig.PATIENCE_S)[1] for at in partitions)
    finally:
        consumer.close()


def measure(options: argparse.Namespace, brokers: str) -> float:
    """Rows a second of one run."""
    with (
        rig.database() as name,
        rig.topic(PARTITIONS) as topic,
        psycopg.connect(dbname=name, autocommit=True) as db,
    ):
        relay = [str(rig.CHARGEONCE), "relay", "--source-database", name, "--topic", topic]
        subprocess.run([*relay, "--install"], check=True, stdout=subprocess.DEVNULL)
        db.execute(FILL, [options.rows])

        drain = [*relay, "--drain", "--batch-size", str(options.batch_size)]
        start = time.monotonic()
        relays = [subprocess.Popen(drain, stdout=subprocess.DEVNULL) for _ in range(options.relays)]
        statuses = [process.wait() for process in relays]
        seconds = time.monotonic() - start

        marked = db.execute("SELECT count(published_at) FROM chargeonce_outbox").fetchall()[0][0]
        records = count_records(brokers, topic)
        if any(statuses) or not marked == records == options.rows:
            sys.exit(f"exit {statuses}: {marked} of {options.rows} marked, {records} in the topic")
        return float(options.rows / seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--relays", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    brokers = rig.brokers()

    rates = []
    for run in range(1, options.runs + 1):
        rates.append(measure(options, brokers))
        print(f"run {run}: {rates[-1]:,.0f} rows/s", flush=True)
    print(f"median: {statistics.median(rates):,.0f} rows/s")


if __name__ == "__main__":
    main()
