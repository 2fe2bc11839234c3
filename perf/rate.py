#!/usr/bin/env python3
"""Measures how much of --stripe-rate three workers use on uneven partitions, and their 429s.

Needs CHARGEONCE_BROKERS and the PG* variables (deploy/services.sh env DIR), and the packages of
tests/requirements.txt. It makes its own topic, database and stub, and removes them.
"""

import argparse
import json
import sys
from contextlib import ExitStack
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

import rig

# Of every ten payments, seven go to the first partition, two to the second and one to the third.
PARTITION_OF = [0] * 7 + [1] * 2 + [2]
# What a new broker answers while it sets up its first group.
NO_COORDINATOR_YET = (
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
)
WORKERS = 3


def all_have_joined(admin: AdminClient, group: str) -> bool:
    try:
        found = admin.describe_consumer_groups([group])[group].result(rig.PATIENCE_S)
    except KafkaException as error:
        if error.args[0].code() in NO_COORDINATOR_YET:
            return False
        raise
    return sum(bool(member.assignment.topic_partitions) for member in found.members) == WORKERS


def publish(brokers: str, topic: str, count: int) -> None:
    producer = Producer({"bootstrap.servers": brokers, "queue.buffering.max.messages": 0})
    for n in range(count):
        command = {
            "orderId": f"order_{n}",
            "customerId": f"cus_{n}",
            "amountCents": 1000,
            "currency": "usd",
            "paymentMethodId": "pm_card_visa",
        }
        producer.produce(topic, json.dumps(command), partition=PARTITION_OF[n % len(PARTITION_OF)])
    if producer.flush(rig.PATIENCE_S):
        sys.exit("the broker did not take every command")


def measure(stack: ExitStack, options: argparse.Namespace, limit: int) -> Any:
    """Runs the workers against a stub that allows `limit` a second, and returns its summary."""
    ledger = stack.enter_context(rig.database())
    topic = stack.enter_context(rig.topic(WORKERS))
    stub = stack.enter_context(
        rig.stub("--rate-limit", str(limit), "--latency-ms", str(options.latency_ms))
    )
    for _ in range(WORKERS):
        stack.enter_context(
            rig.running(rig.worker(ledger, topic, topic, stub, f"--stripe-rate={options.rate}"))
        )
    admin = rig.admin()
    rig.wait_until(lambda: all_have_joined(admin, topic), "the workers to join")

    count = min(options.rate, limit) * options.seconds
    publish(rig.brokers(), topic, count)
    rig.wait_until(
        lambda: stub.ask("summary")["distinct_ids"] == count,
        f"{count} charges",
        rig.PATIENCE_S + 4 * options.seconds,
    )
    return stub.ask("summary")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=100, help="--stripe-rate of the workers")
    parser.add_argument("--stub-limit", type=int, help="the stub's real limit (default: --rate)")
    parser.add_argument("--latency-ms", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=60, help="of work at the lower limit")
    options = parser.parse_args()
    limit = options.stub_limit or options.rate
    with ExitStack() as stack:
        seen = measure(stack, options, limit)
    per_s = (seen["charges"] - 1) * 1000 / (seen["last_charge_ms"] - seen["first_charge_ms"])
    print(
        f"{seen['charges']} charges, {len(seen['charged_twice'])} twice, {per_s:.1f}/s:"
        f" {per_s / min(options.rate, limit):.1%} of the limit,"
        f" {seen['rate_limited'] / seen['requests']:.2%} of requests answered 429"
    )
    sys.exit(1 if seen["charged_twice"] else 0)


if __name__ == "__main__":
    main()
