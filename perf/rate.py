#!/usr/bin/env python3
"""Measures how much of --stripe-rate three workers use on uneven partitions, and their 429s.

Needs CHARGEONCE_BROKERS and the PG* variables (deploy/services.sh env DIR), and the packages of
tests/requirements.txt. It makes its own topic, database and stub, and removes them.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import urllib.request
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psycopg
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

# Of every ten payments, seven go to the first partition, two to the second and one to the third.
PARTITION_OF = [0] * 7 + [1] * 2 + [2]
WORKERS = 3
PATIENCE_S = 60


def wait_until(condition: Callable[[], bool], what: str, timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.5)


def start(stack: ExitStack, argv: list[str], env: dict[str, str]) -> subprocess.Popen[str]:
    process = stack.enter_context(
        subprocess.Popen(argv, env=os.environ | env, stdout=subprocess.PIPE, text=True)
    )
    stack.callback(process.terminate)
    return process


def summary(stub_url: str) -> Any:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{stub_url}/_stub/summary", timeout=PATIENCE_S) as reply:
        return json.load(reply)


def all_have_joined(admin: AdminClient, group: str) -> bool:
    found = admin.describe_consumer_groups([group])[group].result(PATIENCE_S)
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
    if producer.flush(PATIENCE_S):
        sys.exit("the broker did not take every command")


def measure(stack: ExitStack, options: argparse.Namespace, limit: int) -> Any:
    """Runs the workers against a stub that allows `limit` a second, and returns its summary."""
    name = f"rate_{uuid.uuid4().hex[:12]}"
    brokers = os.environ["CHARGEONCE_BROKERS"]
    db = stack.enter_context(psycopg.connect(autocommit=True))
    db.execute(f"CREATE DATABASE {name}")
    stack.callback(db.execute, f"DROP DATABASE {name} (FORCE)")
    admin = AdminClient({"bootstrap.servers": brokers})
    admin.create_topics([NewTopic(name, WORKERS)])[name].result(PATIENCE_S)
    stack.callback(lambda: admin.delete_topics([name])[name].result(PATIENCE_S))

    flags = f"--listen 127.0.0.1:0 --rate-limit {limit} --latency-ms {options.latency_ms}"
    stub = start(stack, [f"{options.build}/chargeonce-stub", *flags.split()], {})
    assert stub.stdout
    url = stub.stdout.readline().strip()
    flags = f"--topic {name} --group {name} --database {name} --stripe-url {url}"
    flags += f" --stripe-rate {options.rate} --log-level error"
    key = {"STRIPE_API_KEY": "sk_test_rate"}
    for _ in range(WORKERS):
        start(stack, [f"{options.build}/chargeonce", "run", *flags.split()], key)
    wait_until(lambda: all_have_joined(admin, name), "the workers to join", PATIENCE_S)

    count = min(options.rate, limit) * options.seconds
    publish(brokers, name, count)
    wait_until(
        lambda: summary(url)["distinct_ids"] == count,
        f"{count} charges",
        PATIENCE_S + 4 * options.seconds,
    )
    return summary(url)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", default=Path(__file__).resolve().parents[1] / "build")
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
