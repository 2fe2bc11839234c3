#!/usr/bin/env python3
"""Times each command on a freshly loaded ledger, against the time to charge the same rows.

It needs CHARGEONCE_BROKERS and the PG* variables of a superuser, and removes what it makes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

import rig
import workload
from rig import expect

RUN = "--run=december"
NEEDS_A_PERSON = 3
# The most that a command may take, as a part of the time to charge.
NO_CALL, LISTS, REPEATED_SYNC = 0.5, 1.0, 0.1
DECLINES, RATE, LATENCY_MS = 1500, 100, 300


class Month:
    """A run of `rows` payments in a file, with a ledger, a topic and a stub of its own."""

    def __init__(self, stack: ExitStack, rows: int, card: str = "pm_card_visa") -> None:
        self.rows = rows
        self.total = sum(map(workload.amount, range(rows)))
        self.ledger = stack.enter_context(rig.database())
        self.topic = stack.enter_context(rig.topic(8))
        self.stub = stack.enter_context(rig.stub())
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.file = str(self.folder / "december.csv")
        lines = (
            f"{workload.order_id(n)},cus_{n:014},{workload.amount(n)},usd,{card}\n"
            for n in range(rows)
        )
        header = "orderId,customerId,amountCents,currency,paymentMethodId\n"
        Path(self.file).write_text(header + "".join(lines))
        self.time("migrate")

    def time(self, name: str, *flags: str, status: int = 0, **variables: str) -> float:
        argv = rig.command(name, self.ledger, self.topic, self.topic, self.stub, *flags)
        env = os.environ | {"STRIPE_API_KEY": "sk_test_perf", "CHARGEONCE_STRIPE_RATE": "0"}
        start = time.monotonic()
        ended = subprocess.run(
            argv, env=env | variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        if ended.returncode != status:
            sys.exit(f"{name} exited with {ended.returncode}: {ended.stderr[-2000:]}")
        return time.monotonic() - start

    def expect_all(self, state: str, table: str = "payments") -> None:
        with psycopg.connect(dbname=self.ledger) as ledger:
            found = ledger.execute(
                f"SELECT state::text, count(*) FROM chargeonce.{table} GROUP BY 1"
            )
            expect(f"the states of the {table}", found.fetchall(), [(state, self.rows)])


class Table:
    def __init__(self, rows: int, charging_s: float) -> None:
        self.charging_s = charging_s
        print(f"\n| {rows:,} rows | Seconds | Of charging | Target |\n|---|--:|--:|--:|")
        self.add("run --drain", charging_s, None)

    def add(self, command: str, seconds: float, target: float | None) -> None:
        part = seconds / self.charging_s
        verdict = "" if target is None else f"{target}{' MISSED' if part > target else ''}"
        print(f"| {command} | {seconds:.2f} | {part:.2f} | {verdict} |", flush=True)


def time_charged_run(rows: int) -> Table:
    with ExitStack() as stack:
        month = Month(stack, rows)
        before = {
            "plan FILE": month.time("plan", month.file, RUN),
            "send": month.time("send", month.file, RUN),
            "plan": month.time("plan"),
        }
        table = Table(rows, month.time("run", "--drain"))
        expect("the stub's total", month.stub.ask("summary")["amounts"], {"usd": month.total})
        for command, seconds in before.items():
            table.add(command, seconds, NO_CALL)
        table.add("status --run", month.time("status", RUN), NO_CALL)
        page = ("--previous=december", f"--html={month.file}.html")
        table.add("plan FILE --html", month.time("plan", month.file, *page), NO_CALL)
        table.add("export", month.time("export", RUN), NO_CALL)
        table.add("export --xlsx", month.time("export", RUN, f"--xlsx={month.file}.xlsx"), LISTS)
        table.add("reconcile", month.time("reconcile"), LISTS)
        table.add("audit", month.time("audit", "--metadata-key=chargeonce_id"), LISTS)
        table.add("sync", month.time("sync"), LISTS)
        table.add("sync again", month.time("sync"), REPEATED_SYNC)
        with rig.database() as other:
            flags = ("--from-stripe", "--metadata-key=chargeonce_id", "--ledger-name=other")
            seconds = month.time("import", *flags, f"--database={other}")
            table.add("import --from-stripe", seconds, LISTS)
        table.add("refund --run", month.time("refund", RUN, "--yes"), NO_CALL)
        table.add("run --drain, of the refunds", month.time("run", "--drain"), None)
        expect("the stub's refunds", month.stub.ask("summary")["refunded"], {"usd": month.total})
        table.add("sync, after them", month.time("sync"), None)
    return table


@contextmanager
def approver() -> Iterator[str]:
    name = rig.fresh_name()
    with psycopg.connect(autocommit=True) as server:
        password = os.environ.get("PGPASSWORD", "")
        server.execute(f"CREATE ROLE {name} LOGIN SUPERUSER PASSWORD '{password}'")
        try:
            yield name
        finally:
            server.execute(f"DROP ROLE {name}")


def time_decisions(rows: int, table: Table) -> None:
    with ExitStack() as stack:
        role = stack.enter_context(approver())
        month = Month(stack, rows)
        month.time("policy", "set", "approval=on", "--yes")
        month.time("send", month.file, RUN)
        month.time("run", "--drain", status=NEEDS_A_PERSON)
        month.expect_all("held")
        table.add("approve", month.time("approve", RUN, "--yes", PGUSER=role), NO_CALL)
        month.expect_all("queued")
        for command, state in [("pause", "held"), ("release", "queued"), ("cancel", "canceled")]:
            table.add(f"{command} --run", month.time(command, RUN, "--yes"), NO_CALL)
            month.expect_all(state)
        expect("the number of charges", month.stub.ask("summary")["charges"], 0)


def time_declines() -> None:
    """Each takes calls of its own, so what counts is how much of the rate it uses."""
    print(f"\n| {DECLINES:,} declines | Seconds | Calls | Of {RATE} calls a second |")
    print("|---|--:|--:|--:|")
    for state, label, command, *flags in [
        ("queued", "retry --run", "retry", RUN, "--yes"),
        ("canceled", "close --run", "close", RUN, "--yes", "--as=written-off"),
        ("queued", "the schedule, in a sync", "sync"),
    ]:
        with ExitStack() as stack:
            month = Month(stack, DECLINES, "pm_card_chargeDeclinedInsufficientFunds")
            if command == "sync":
                month.time("policy", "set", "retry-after=1d", "--yes")
            month.time("send", month.file, RUN)
            month.time("run", "--drain")
            month.expect_all("declined")
            with psycopg.connect(dbname=month.ledger) as ledger:
                ledger.execute("UPDATE chargeonce.retries SET due_at = now()")
            month.stub.post("config", latency_ms=LATENCY_MS)
            before = month.stub.ask("summary")["requests"]
            limits = (f"--stripe-rate={RATE}", f"--stripe-endpoint-rate={RATE}")
            seconds = month.time(command, *flags, *limits)
            calls = month.stub.ask("summary")["requests"] - before
            print(f"| {label} | {seconds:.1f} | {calls} | {calls / seconds / RATE:.0%} |")
            month.expect_all(state)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[20_000, 200_000], metavar="ROWS")
    for rows in parser.parse_args().sizes:
        table = time_charged_run(rows)
        time_decisions(rows, table)
    time_declines()


if __name__ == "__main__":
    main()
