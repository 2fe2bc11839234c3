"""One test's own database, topic, group, Stripe stub and processes."""

import os
import uuid
from collections import Counter
from contextlib import ExitStack

from .commands import payment_id
from .paths import CHARGEONCE, STUB
from .process import Process
from .stub import Stub
from .topic import Topic
from .waiting import TIMEOUT_S, wait_until

API_KEY = "sk_test_51HarnessKeyThatNoLogMayShow"


class World:
    """`env` is what every command gets, and a test may change it.

    Only the services in `shared` are tidied up: the others may be down, and end with the test.
    """

    def __init__(self, postgres, kafka, directory, *, partitions=4, config=None, shared=()):
        self.postgres = postgres
        self.kafka = kafka
        self.directory = directory
        self.name = self.database = self.group = f"test_{uuid.uuid4().hex[:12]}"
        self.processes = []
        self._shared = shared
        with ExitStack() as self._cleanup:
            self.stub = self._cleanup.enter_context(Stub(STUB))
            self.create_database("")
            self.topic = self.create_topic("", partitions, config)
            self.env = self._environment()
            self._cleanup = self._cleanup.pop_all()

    def _environment(self):
        own = ("CHARGEONCE_", "PG", "STRIPE_")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(own)}
        return {
            **inherited,
            **self.postgres.env,
            **self.kafka.env,
            "PGDATABASE": self.database,
            "CHARGEONCE_TOPIC": self.topic.name,
            "CHARGEONCE_GROUP": self.group,
            "CHARGEONCE_STRIPE_URL": self.stub.url,
            "CHARGEONCE_STRIPE_RATE": "0",
            "CHARGEONCE_LOG_FORMAT": "json",  # so that tests can seek events by name
            "STRIPE_API_KEY": API_KEY,
        }

    def close(self):
        for process in self.processes:
            process.kill()
        self._cleanup.close()
        crashes = [process.report() for process in self.processes if process.crashed]
        assert not crashes, "\n".join(crashes)

    # Programs

    def configure(self, **settings):
        """Settings for every later command, as in configure(key_window="2s")."""
        self.env.update({f"CHARGEONCE_{name.upper()}": str(v) for name, v in settings.items()})

    def spawn(self, *args, env=None, stdin="", program=CHARGEONCE):
        """Starts `chargeonce ARGS` in the background. None in `env` removes a variable."""
        merged = {k: str(v) for k, v in (self.env | (env or {})).items() if v is not None}
        assert merged.get("CHARGEONCE_STRIPE_URL"), "the default URL is the real Stripe"
        stem = self.directory / f"{self.name}-{uuid.uuid4().hex[:8]}"
        process = Process([program, *args], stem, env=merged, cwd=self.directory, stdin=stdin)
        self.processes.append(process)
        return process

    def run(self, *args, expect=0, timeout=TIMEOUT_S, **options):
        """Runs `chargeonce ARGS` to its end and checks its exit status, as Process.wait does."""
        __tracebackhide__ = True
        return self.spawn(*args, **options).wait(expect, timeout)

    def start_worker(self, *args, **options):
        return self.spawn("run", *args, **options)

    def drain(self, *args, **options):
        __tracebackhide__ = True
        return self.run("run", "--drain", *args, **options)

    # Kafka

    def create_topic(self, suffix, partitions=1, config=None):
        topic = Topic(self.kafka.brokers, self.name + suffix, partitions, config)
        if self.kafka in self._shared:
            self._cleanup.callback(topic.delete)
        return topic

    def publish(self, records, **options):
        self.topic.publish(records, **options)

    def committed(self):
        return self.topic.committed(self.group)

    def lag(self):
        return self.topic.lag(self.group)

    # PostgreSQL

    def create_database(self, suffix):
        name = self.name + suffix
        self.postgres.sql(f'CREATE DATABASE "{name}"')
        if self.postgres in self._shared:
            drop = f'DROP DATABASE IF EXISTS "{name}" (FORCE)'
            self._cleanup.callback(self.postgres.clean_up, drop)
        return name

    def connect(self, **options):
        return self.postgres.connect(self.database, **options)

    def sql(self, query, *params):
        """The rows as tuples, on a connection of its own. Parameters stand as %s."""
        return self.postgres.sql(query, *params, database=self.database)

    def states(self):
        """The ledger's {state: count}; empty before the schema exists."""
        if self.sql("SELECT to_regclass('chargeonce.payments')") == [(None,)]:
            return {}
        return dict(self.sql("SELECT state::text, count(*) FROM chargeonce.payments GROUP BY 1"))

    # Money

    def wait_for_charges(self, count):
        __tracebackhide__ = True
        wait_until(lambda: self.stub.summary()["charges"] >= count, f"{count} charges")

    def assert_charged(self, commands):
        """By the stub's record, money moved once for each distinct command and for nothing else."""
        __tracebackhide__ = True
        default = self.env.get("CHARGEONCE_CURRENCY")
        expected = Counter(
            {
                (
                    payment_id(command),
                    command["customerId"],
                    int(command["amountCents"]),
                    (command.get("currency") or default).lower(),
                )
                for command in commands
            }
        )
        assert expected, "no charge is expected: say so with assert_nothing_charged()"
        moved = Counter(
            (charge["id"], charge["customer"], charge["amount"], charge["currency"])
            for charge in self.stub.charges()
        )
        lost, extra = list(expected - moved), list(moved - expected)
        assert not lost, f"{len(lost)} of {len(expected)} not charged: {lost[:5]}"
        assert not extra, f"{len(extra)} charged twice or unasked: {extra[:5]}"

    def assert_nothing_charged(self):
        __tracebackhide__ = True
        charges = self.stub.charges()
        assert not charges, f"{len(charges)} charged: {charges[:5]}"
