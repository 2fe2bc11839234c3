#!/usr/bin/env python3
"""Times the console's pages on a large ledger, and what its use costs charging.

It needs CHARGEONCE_BROKERS and the PG* variables of a superuser, and removes what it makes.
"""

import argparse
import os
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from urllib.parse import urlencode

import psycopg

import rig
from commands import RUN, Month
from rig import expect

RUN_SIZE = 500_000
# A month after a month, each of which bills every customer, in an order of its own. A tenth of the
# first goes to one customer.
FILL = """
INSERT INTO chargeonce.payments (id, state, reason, amount, currency, customer_id, run_id,
                                 stripe_id, metadata, last_sent_at)
SELECT format('inv_%%s_%%s', %(run)s::text, n),
       CASE WHEN is_declined THEN 'declined' ELSE 'succeeded' END::chargeonce.state,
       CASE WHEN is_declined THEN 'insufficient_funds' END, 1000 + mod(n, 100), 'usd',
       'cus_' || CASE WHEN %(run)s = '0' AND mod(n, 10) = 3 THEN 'large' ELSE name END,
       %(run)s, 'pi_' || %(run)s || n,
       format('{"name":"%%s Ltd","email":"billing@%%s.example"}', name, name), now()
FROM generate_series(1, %(size)s::integer) n,
     LATERAL (SELECT mod(n, 50) = 0,
                     left(md5(mod(n + 7919 * %(run)s::integer, %(size)s)::text), 14))
         f (is_declined, name)
"""
ONE_PAID = "SELECT id FROM chargeonce.payments WHERE state = 'succeeded' LIMIT 1"
CUSTOMER = "c4ca4238a0b923"
# The label, the address, a text that the page must have, and the target in ms.
PAGES = [
    ("A payment", "/payments/inv_0_50", "Payment inv_0_50", 200),
    ("A customer", f"/customers/cus_{CUSTOMER}", f"{CUSTOMER} Ltd", 200),
    (f"A customer with {RUN_SIZE // 10:,}", "/customers/cus_large", "Customer cus_large", 200),
    ("A search for a customer's id", f"/search?q=cus_{CUSTOMER}", f"{CUSTOMER} Ltd", 200),
    ("A search for a name", f"/search?q={CUSTOMER[:10]}", f"{CUSTOMER} Ltd", None),
    (f"A run of {RUN_SIZE:,}", "/runs/0", "Run 0", None),
    ("The overview", "/", "Overview", None),
]
CLICK_EVERY_S = 1
WINDOW_S = 1


@contextmanager
def console(ledger: str) -> Iterator[Callable[[str, dict[str, str]], str]]:
    """Gives a function that reads a page with some headers, as somebody who is logged in."""
    argv = [str(rig.CHARGEONCE), "console", f"--database={ledger}", "--listen=127.0.0.1:0"]
    with rig.running([*argv, "--log-level=error"], subprocess.PIPE) as process:
        assert process.stdout
        address = process.stdout.readline().split()[-1].rstrip("/")
        browser = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )

        def read(path: str, headers: dict[str, str], form: bytes | None = None) -> str:
            request = urllib.request.Request(address + path, form, headers)
            with browser.open(request, timeout=rig.PATIENCE_S) as reply:
                return str(reply.read().decode())

        login = {"user": os.environ["PGUSER"], "password": os.environ["PGPASSWORD"]}
        read("/login", {}, urlencode(login).encode())
        yield read


def time_pages(rows: int) -> None:
    with ExitStack() as stack:
        month = Month(stack, 0)
        with psycopg.connect(dbname=month.ledger, autocommit=True) as ledger:
            for run in range(max(1, rows // RUN_SIZE)):
                ledger.execute(FILL, {"run": str(run), "size": min(rows, RUN_SIZE)})
            ledger.execute("VACUUM ANALYZE chargeonce.payments")
        read = stack.enter_context(console(month.ledger))
        print(f"\n| Among {rows:,} payments | ms | Target |\n|---|--:|--:|")
        for label, path, text, target in PAGES:
            times = []
            for _ in range(3):
                start = time.monotonic()
                expect(f"whether {path} has {text}", text in read(path, {}), True)
                times.append(1000 * (time.monotonic() - start))
            print(f"| {label} | {statistics.median(times):,.0f} | {target or ''} |", flush=True)


def count_charges(month: Month) -> int:
    return int(month.stub.ask("summary")["charges"])


def cost_of_reading(month: Month, read: Callable[[], object]) -> float:
    """The seconds of charging that one read takes away.

    That is too little to see against the noise. So it reads without a break for a while, and
    compares the rate with those of the quiet times just before and after.
    """

    def rate_while(act: Callable[[], object]) -> tuple[float, float]:
        began, charges, acts = time.monotonic(), count_charges(month), 0
        while time.monotonic() - began < WINDOW_S:
            act()
            acts += 1
        seconds = time.monotonic() - began
        return (count_charges(month) - charges) / seconds, seconds / acts

    before, _ = rate_while(partial(time.sleep, WINDOW_S))
    during, seconds_each = rate_while(read)
    after, _ = rate_while(partial(time.sleep, WINDOW_S))
    return seconds_each * (1 - 2 * during / max(before + after, 1))


def time_charging(rows: int, rate: int) -> None:
    """One person watches the run, as its page's script does. Another opens a payment."""
    with ExitStack() as stack:
        month = Month(stack, rows)
        month.time("send", month.file, RUN)
        read = stack.enter_context(console(month.ledger))
        pool = stack.enter_context(ThreadPoolExecutor(1))
        charging = pool.submit(month.time, "run", "--drain", f"--stripe-rate={rate}")
        rig.wait_until(lambda: count_charges(month) > rows // 20, "charging to begin")
        with psycopg.connect(dbname=month.ledger) as ledger:
            [(paid,)] = ledger.execute(ONE_PAID)
        rests_s: list[float] = []

        def refresh() -> None:
            page = read("/runs/december", {"X-Live": "1"})
            rests_s.append(int(page.partition('data-every="')[2].partition('"')[0]) / 1000)

        watching, opening = [], []
        while True:
            watched = cost_of_reading(month, refresh)
            opened = cost_of_reading(month, partial(read, f"/payments/{paid}", {}))
            if count_charges(month) == rows or charging.done():
                break
            watching.append(watched / rests_s[-1])
            opening.append(opened / CLICK_EVERY_S)
        seconds = charging.result()
        expect("the stub's total", month.stub.ask("summary")["amounts"], {"usd": month.total})
    shares = [statistics.mean(watching), statistics.mean(opening)]
    losses = " | ".join(f"{share:.1%}" for share in (*shares, sum(shares)))
    print(f"| {rate or 'none'} | {rows / seconds:,.0f} | {len(opening)} | {losses} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10**6, 10**7], metavar="ROWS")
    parser.add_argument("--rounds", type=int, default=3, help="of charging with no limit")
    arguments = parser.parse_args()
    for rows in arguments.sizes:
        time_pages(rows)
    print("\n| Limit | Charges a second | Samples | Lost by watching | By look-ups | By both |")
    print("|--:|--:|--:|--:|--:|--:|")
    for rows, rate in [(1_000_000, 0)] * arguments.rounds + [(200_000, 5_000)]:
        time_charging(rows, rate)


if __name__ == "__main__":
    main()
