#!/usr/bin/env python3
"""Compares --format registry-avro with JSON: the same payments, charged and then replayed.

It uses the PostgreSQL of the PG* variables and the brokers of CHARGEONCE_BROKERS.
"""

import argparse
import io
import json
import statistics
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
from confluent_kafka import Producer

import rig
import trials
import workload

TARGET = 0.8
FRAME = b"\0\0\0\0\1"
SCHEMA = {
    "type": "record",
    "name": "shop.Charge",
    "fields": [
        {"name": "orderId", "type": "string"},
        {"name": "customerId", "type": "string"},
        {"name": "amountCents", "type": "long"},
        {"name": "currency", "type": {"type": "enum", "name": "Code", "symbols": ["eur", "usd"]}},
        {"name": "paymentMethodId", "type": ["null", "string"]},
    ],
}
PARSED = fastavro.parse_schema(SCHEMA)


class OneSchema(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response_only(200)
        self.end_headers()
        reply = ["."] if self.path == "/contexts" else {"schema": json.dumps(SCHEMA)}
        self.wfile.write(json.dumps(reply).encode())


def as_avro(command: str) -> bytes:
    datum = io.BytesIO()
    fastavro.schemaless_writer(datum, PARSED, json.loads(command))
    return FRAME + datum.getvalue()


@contextmanager
def backlog(count: int, encode: Callable[[str], bytes]) -> Iterator[workload.Backlog]:
    with rig.topic(workload.PARTITIONS) as topic:
        config = {"enable.idempotence": True, "queue.buffering.max.messages": 0}
        producer = Producer({"bootstrap.servers": rig.brokers(), **config})
        for number in range(count):
            key, command = workload.command_line(number, False).split()
            producer.produce(topic, encode(command), key)
        rig.expect("the number of unpublished records", producer.flush(rig.PATIENCE_S), 0)
        yield workload.Backlog(topic, range(count))


def measure(payments: workload.Backlog, flags: list[str]) -> trials.Figures:
    with rig.database() as ledger:
        charged = trials.charge(trials.chargeonce(*flags), payments, ledger=ledger)
        replayed = trials.replay(payments, ledger, *flags)
    return {
        "charges/s": charged["per_s"],
        "replays/s": replayed["per_s"],
        "CPU µs": charged["cpu_us"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--payments", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with (
        HTTPServer(("127.0.0.1", 0), OneSchema) as registry,
        backlog(options.payments, str.encode) as in_json,
        backlog(options.payments, as_avro) as in_avro,
    ):
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{registry.server_port}"
        flags = ["--format=registry-avro", f"--registry-url={url}"]
        rounds = [(measure(in_json, []), measure(in_avro, flags)) for _ in range(options.rounds)]
    print(f"{'Medians':10} {'JSON':>9} {'Avro':>9}  Avro's share; a rate's target is {TARGET:.0%}")
    for name in rounds[0][0]:
        plain, avro = (statistics.median(pair[side][name] for pair in rounds) for side in (0, 1))
        print(f"{name:10} {plain:9,.0f} {avro:9,.0f}  {avro / plain:.0%}")


if __name__ == "__main__":
    main()
