"""Workers with a ledger, a topic and a stub of their own, for the trials of month.py."""

import json
import math
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import psycopg
from confluent_kafka import KafkaError, KafkaException, Producer

import rig

PARTITIONS = 3
LOOK_EVERY_S = 0.1
NEEDS_A_PERSON = 3
# What a new broker answers while it sets up its first group.
NO_COORDINATOR_YET = (
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
)


class Payment(NamedTuple):
    id: str
    customer: str
    amount: int
    method: str | None


def payments(
    prefix: str, count: int, methods: Sequence[str | None], customer: str | None = None
) -> list[Payment]:
    """They take the `methods` in turn. Unless `customer` is given, each has its own."""
    return [
        Payment(
            f"{prefix}_{n}", customer or f"cus_{prefix}_{n}", 500 + n, methods[n % len(methods)]
        )
        for n in range(count)
    ]


class Fleet:
    """Everything lasts until `stack` is closed."""

    def __init__(self, stack: ExitStack) -> None:
        self.ledger = stack.enter_context(rig.database())
        self.topic = stack.enter_context(rig.topic(PARTITIONS))
        self.stub = stack.enter_context(rig.stub())
        self.admin = rig.admin()
        self.producer = Producer(
            {"bootstrap.servers": rig.brokers(), "queue.buffering.max.messages": 0}
        )
        self.workers: list[subprocess.Popen[str]] = []
        self.running = ExitStack()
        self.earlier_payments = 0
        self.earlier_debits = 0
        stack.callback(self.stop)
        subprocess.run(self.argv("migrate"), check=True, stdout=subprocess.DEVNULL)

    def argv(self, command: str, *flags: str) -> rig.Arguments:
        return rig.command(command, self.ledger, self.topic, self.topic, self.stub, *flags)

    def ask(self, command: str, *flags: str) -> Any:
        with rig.running(self.argv(command, "--json", *flags), subprocess.PIPE) as process:
            output, _ = process.communicate(timeout=rig.PATIENCE_S)
        if process.returncode not in (0, NEEDS_A_PERSON):
            sys.exit(f"{command} exited with {process.returncode}")
        return json.loads(output)

    def sql(self, statement: str) -> None:
        with psycopg.connect(dbname=self.ledger, autocommit=True) as ledger:
            ledger.execute(statement)

    def start(self, *flags_of_each: Sequence[str]) -> None:
        """Returns once every worker has partitions."""
        for number, flags in enumerate(flags_of_each):
            argv = self.argv("run", "-X", f"client.id={number}", *flags)
            self.workers.append(self.running.enter_context(rig.running(argv)))
        rig.wait_until(
            lambda: len(set(self.partition_owners())) == len(self.workers), "the workers to join"
        )

    def stop(self) -> None:
        self.stub.post("release")
        self.running.close()
        self.workers.clear()

    def partition_owners(self) -> list[int]:
        """For each partition, its worker's place in start(). Empty until all have one."""
        try:
            asked = self.admin.describe_consumer_groups([self.topic])
            group = asked[self.topic].result(rig.PATIENCE_S)
        except KafkaException as error:
            if error.args[0].code() in NO_COORDINATOR_YET:
                return []
            raise
        owners = {
            assigned.partition: int(member.client_id)
            for member in group.members
            for assigned in member.assignment.topic_partitions
        }
        return [owners[n] for n in range(PARTITIONS)] if len(owners) == PARTITIONS else []

    def publish(
        self, commands: Sequence[Payment], partitions: Sequence[int] = range(PARTITIONS)
    ) -> None:
        """The commands take the `partitions` in turn."""
        for n, payment in enumerate(commands):
            record = {"orderId": payment.id, "customerId": payment.customer}
            record |= {"paymentMethodId": payment.method} if payment.method else {}
            value = json.dumps(record | {"amountCents": payment.amount, "currency": "usd"})
            self.producer.produce(self.topic, value, partition=partitions[n % len(partitions)])
        if self.producer.flush(rig.PATIENCE_S):
            sys.exit("the broker did not take every command")

    def reset_record(self) -> None:
        """From here on, what the stub has done so far does not count."""
        self.earlier_payments += self.attempts()
        self.stub.post("reset")
        self.earlier_debits = self.stub.ask("summary")["processing"]

    def attempts(self) -> int:
        seen = self.stub.ask("summary")
        return int(seen["charges"] + seen["declines"] + seen["processing"] - self.earlier_debits)

    def seconds_until(self, condition: Callable[[], bool], limit_s: float) -> float:
        """Infinite if it does not happen within the limit."""
        began = time.monotonic()
        while not condition():
            if any(worker.poll() is not None for worker in self.workers):
                sys.exit("a worker ended")
            if time.monotonic() - began > limit_s:
                return math.inf
            time.sleep(LOOK_EVERY_S)
        return time.monotonic() - began

    def await_attempts(self, count: int, timeout_s: float = rig.PATIENCE_S) -> tuple[int, float]:
        """Waits for at least `count`, and returns how many there are, and when."""
        if math.isinf(self.seconds_until(lambda: self.attempts() >= count, timeout_s)):
            sys.exit(f"gave up at {self.attempts()} of {count} attempts")
        return self.attempts(), time.monotonic()

    def watch(self, report: str, seconds: int) -> tuple[Any, Any, float]:
        """One of the stub's reports once charging has begun, the same `seconds` later, and the time
        between them."""
        self.await_attempts(1)
        before, began = self.stub.ask(report), time.monotonic()
        time.sleep(seconds)
        return before, self.stub.ask(report), time.monotonic() - began

    def check_money(self, commands: Sequence[Payment], whole: bool = True) -> Any:
        """By the stub's record, each payment was made once, as commanded. Returns the summary.

        Unless `whole`, the trial has ended early, and any number of them may be missing.
        """
        made = [
            (payment["id"], payment["customer"], payment["amount"])
            for payment in self.stub.ask("payments")[self.earlier_payments :]
        ]
        asked = {(command.id, command.customer, command.amount) for command in commands}
        rig.expect("the number of payments made twice", len(made) - len(set(made)), 0)
        rig.expect("the number of payments never asked for", len(set(made) - asked), 0)
        if whole:
            rig.expect("the number of payments made", len(made), len(commands))
        return self.stub.ask("summary")
