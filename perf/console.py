#!/usr/bin/env python3
"""Times the console's pages on a large ledger, and what its use costs charging.

It needs CHARGEONCE_BROKERS and the PG* variables of a superuser, and removes what it makes.
"""

import argparse
import os
import statistics
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlencode

import psycopg

import rig
import workload
from commands import RUN, Month
from rig import expect

RUN_SIZE = 500_000
# A month after a month, each of which bills every customer, in an order of its own.
FILL = """
INSERT INTO chargeonce.payments (id, state, reason, amount, currency, customer_id, run_id,
                                 stripe_id, metadata, last_sent_at)
SELECT format('inv_%%s_%%s', %(run)s::text, n),
       CASE WHEN is_declined THEN 'declined' ELSE 'succeeded' END::chargeonce.state,
       CASE WHEN is_declined THEN 'insufficient_funds' END, 1000 + mod(n, 100), 'usd',
       'cus_' || name, %(run)s, 'pi_' || %(run)s || n,
       format('{"name":"%%s Ltd","email":"billing@%%s.example"}', name, name), now()
FROM generate_series(1, %(size)s::integer) n,
     LATERAL (SELECT mod(n, 50) = 0,
                     left(md5(mod(n + 7919 * %(run)s::integer, %(size)s)::text), 14))
         f (is_declined, name)
"""
CUSTOMER = "c4ca4238a0b923"
# The label, the address, a text that the page must have, and the target in ms.
PAGES = [
    ("A payment", "/payments/inv_0_50", "Payment inv_0_50", 200),
    ("A customer", f"/customers/cus_{CUSTOMER}", f"{CUSTOMER} Ltd", 200),
    ("A search for a customer's id", f"/search?q=cus_{CUSTOMER}", f"{CUSTOMER} Ltd", 200),
    ("A search for a name", f"/search?q={CUSTOMER[:10]}", f"{CUSTOMER} Ltd", None),
    (f"A run of {RUN_SIZE:,}", "/runs/0", "Run 0", None),
    ("The overview", "/", "Overview", None),
]
CLICK_EVERY_S = 1


@contextmanager
def console(ledger: str) -> Iterator[Callable[[str], str]]:
    """Gives a function that reads a page, as somebody who is logged in."""
    argv = [str(rig.CHARGEONCE), "console", f"--database={ledger}", "--listen=127.0.0.1:0"]
    with rig.running([*argv, "--log-level=error"], subprocess.PIPE) as process:
        assert process.stdout
        address = process.stdout.readline().split()[-1].rstrip("/")
        browser = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )

        def read(path: str, form: bytes | None = None) -> str:
            with browser.open(address + path, form, timeout=rig.PATIENCE_S) as reply:
                return str(reply.read().decode())

        login = {"user": os.environ["PGUSER"], "password": os.environ["PGPASSWORD"]}
        read("/login", urlencode(login).encode())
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
                expect(f"whether {path} has {text}", text in read(path), True)
                times.append(1000 * (time.monotonic() - start))
            print(f"| {label} | {statistics.median(times):,.0f} | {target or ''} |", flush=True)


def time_charging(rows: int, people: int, rate: int) -> float:
    """The first person watches the run, as its page's script does. The second looks payments up."""
    with ExitStack() as stack:
        month = Month(stack, rows)
        month.time("send", month.file, RUN)
        read = stack.enter_context(console(month.ledger))
        ended = threading.Event()

        def watch() -> None:
            rest_s = 0.0
            while not ended.wait(rest_s):
                page = read("/runs/december")
                rest_s = int(page.partition('data-every="')[2].partition('"')[0]) / 1000 or 2

        def look_up() -> None:
            while not ended.wait(CLICK_EVERY_S):
                read(f"/payments/{workload.order_id(0)}")

        threads = [threading.Thread(target=each) for each in (watch, look_up)[:people]]
        for thread in threads:
            thread.start()
        seconds = month.time("run", "--drain", f"--stripe-rate={rate}")
        ended.set()
        for thread in threads:
            thread.join()
        expect("the stub's total", month.stub.ask("summary")["amounts"], {"usd": month.total})
        return rows / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10**6, 10**7], metavar="ROWS")
    parser.add_argument("--rounds", type=int, default=5, help="of charging with no limit")
    arguments = parser.parse_args()
    for rows in arguments.sizes:
        time_pages(rows)
    print("\n| Limit | Charges a second | Watched | With look-ups too |\n|--:|--:|--:|--:|")
    for rows, rate, rounds in ((200_000, 0, arguments.rounds), (50_000, 5_000, 1)):
        trials = [[time_charging(rows, each, rate) for each in range(3)] for _ in range(rounds)]
        rates = " | ".join(f"{statistics.median(each):,.0f}" for each in zip(*trials, strict=True))
        print(f"| {rate or 'none'} | {rates} |")


if __name__ == "__main__":
    main()
