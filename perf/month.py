#!/usr/bin/env python3
"""Measures how well workers spend Stripe's limit on a real month, and whether anybody starves.

Needs CHARGEONCE_BROKERS and the PG* variables, as perf/run.sh sets them, and the packages of
tests/requirements.txt. Each trial makes its own topic, database and stub, and removes them.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial

import rig
from fleet import Fleet, Payment, payments

Figures = dict[str, float]
Trial = Callable[[Fleet, int], Figures]

CREATE_LIMIT = 100
STRIPE = {"endpoint_rate_limit": CREATE_LIMIT, "rate_limit": 400, "latency_ms": 500}
RATES = ("--stripe-rate=400", f"--stripe-endpoint-rate={CREATE_LIMIT}")
DEFAULT_RATE = 20
CARD, DEBIT, DECLINED = "pm_card_visa", "pm_bank_processing", "pm_card_chargeDeclined"
# Of twenty payments, twelve name no card, two are debits and one is declined.
MONTH = [None, CARD, None, None, DEBIT, None, CARD, None, None, CARD]
MONTH += [None, DECLINED, None, None, DEBIT, None, CARD, None, None, CARD]
OTHERS = 2000
PENDING = """
    SELECT 'old_' || n AS order_id, 'cus_old_' || n AS customer_id, 1000 AS amount_cents,
           'PENDING' AS status, 'usd' AS currency
    FROM generate_series(1, 2000) n"""


def spend(fleet: Fleet, commands: Sequence[Payment], limit: int) -> Figures:
    """Waits for every first attempt. The steady share leaves out the first and last tenth."""
    count = len(commands)
    timeout_s = rig.PATIENCE_S + 4 * count / limit
    first, began = fleet.await_attempts(count // 10, timeout_s)
    last, ended = fleet.await_attempts(count - count // 10, timeout_s)
    fleet.await_attempts(count, timeout_s)
    seen = fleet.check_money(commands)
    seconds = (seen["last_charge_ms"] - seen["first_charge_ms"]) / 1000
    return {
        "limit_used_%": 100 * (count - 1) / seconds / limit,
        "steady_%": 100 * (last - first) / (ended - began) / limit,
        "answered_429_%": 100 * seen["rate_limited"] / seen["requests"],
        "requests_a_payment": seen["requests"] / count,
        "peak_in_flight": seen["peak_in_flight"],
    }


def month(fleet: Fleet, seconds: int, workers: int = 1, rates: Sequence[str] = RATES) -> Figures:
    fleet.stub.post("config", **STRIPE)
    fleet.start(*[rates] * workers)
    commands = payments("order", CREATE_LIMIT * seconds, MONTH)
    fleet.publish(commands)
    return spend(fleet, commands, CREATE_LIMIT)


def month_with_open_debits(fleet: Fleet, seconds: int, count: int = 100_000) -> Figures:
    """A worker sends the debits first, at full speed. All are then due for a look."""
    debits = payments("debit", count, [DEBIT])
    fleet.publish(debits)
    fleet.start(["--stripe-rate=0"])
    fleet.await_attempts(count, 5 * rig.PATIENCE_S)
    fleet.stop()
    fleet.check_money(debits)
    fleet.sql(
        "UPDATE chargeonce.payments SET due_at = now(), version = version + 1"
        " WHERE due_at IS NOT NULL"
    )
    fleet.sql("VACUUM ANALYZE")
    fleet.reset_record()
    return month(fleet, seconds)


def uneven(fleet: Fleet, seconds: int, limit: int) -> Figures:
    """Three workers at --stripe-rate 100, whose partitions hold named cards 7:2:1."""
    fleet.stub.post("config", rate_limit=limit, latency_ms=200)
    fleet.start(*[["--stripe-rate=100"]] * 3)
    commands = payments("order", limit * seconds, [CARD])
    fleet.publish(commands, [0] * 7 + [1] * 2 + [2])
    return spend(fleet, commands, limit)


def debits(fleet: Fleet, seconds: int) -> Figures:
    fleet.stub.post("config", **STRIPE)
    fleet.start([])
    commands = payments("debit", 5000, [DEBIT])
    fleet.publish(commands)
    before, after, elapsed_s = fleet.watch("summary", seconds)
    fleet.stop()
    fleet.check_money(commands, whole=False)
    creates, reads = (after[name] - before[name] for name in ("creates", "reads"))
    share = creates / elapsed_s / DEFAULT_RATE
    return {"creates": creates, "reads": reads, "rate_on_creates_%": 100 * share}


def imported(fleet: Fleet, seconds: int) -> Figures:
    """200 new commands take ten seconds at the default rate, if nothing is in their way."""
    fleet.stub.post("config", **STRIPE)
    source = f"--source-database={fleet.ledger}"
    fleet.ask("import", "payment_records", source, f"--query={PENDING}")
    fleet.start([])
    commands = payments("order", 200, [CARD])
    fleet.publish(commands)
    waited_s = fleet.seconds_until(lambda: fleet.attempts() == len(commands), seconds)
    fleet.stop()
    seen = fleet.check_money(commands, whole=False)
    return {"charged": seen["charges"], "all_charged_s": waited_s, "reads": seen["reads"]}


def behind_a_customer(fleet: Fleet, seconds: int, count: int, hangs: bool = False) -> Figures:
    """Times count from when the customer's commands are in Kafka, and the others' follow.

    Only a few are on other partitions. Many there might be read first, and would then be what the
    customer's neighbours wait for.
    """
    fleet.stub.post("config", **STRIPE)
    if hangs:
        fleet.stub.post("scripts", customer="cus_huge", steps=["hang"])
    fleet.start(RATES)
    huge = payments("huge", count, [CARD], "cus_huge")
    strangers, neighbours = payments("stranger", 10, [CARD]), payments("other", OTHERS, [CARD])
    fleet.publish(huge, [0])
    began = time.monotonic()
    fleet.publish(strangers, [1, 2])
    fleet.publish(neighbours, [0])
    others = [*strangers, *neighbours]
    everybody = {payment.id for payment in others}

    def time_of(condition: Callable[[set[str]], object]) -> float:
        started = time.monotonic() - began
        return started + fleet.seconds_until(
            lambda: bool(condition(set(fleet.stub.ask("requests")))), seconds - started
        )

    figures = {
        "others_start_s": time_of(everybody.intersection),
        "same_partition_s": time_of({payment.id for payment in neighbours}.intersection),
        "all_others_s": time_of(everybody.issubset),
        "peak_mb": rig.peak_mb(fleet.workers[0].pid),
    }
    fleet.stop()
    seen = fleet.check_money([*huge, *others], whole=False)
    rig.expect("the most creates at once for a customer", seen["peak_customer_creates"], 1)
    return figures


def long_line(fleet: Fleet, seconds: int, part: float, is_last: bool = False) -> Figures:
    """One customer's payments take that `part` of the others' time. They are spread among the
    first half of those, or come last."""
    fleet.stub.post("config", **STRIPE)
    latency_s = STRIPE["latency_ms"] / 1000
    others = payments("order", CREATE_LIMIT * seconds, [CARD])
    line = payments("line", int(part * seconds / latency_s), [CARD], "cus_line")
    commands = [*others, *line]
    for n in range(0 if is_last else len(line)):
        commands.insert(n * len(others) // len(line) // 2, commands.pop(len(others) + n))
    fleet.start(RATES)
    fleet.publish(commands)
    fleet.await_attempts(len(commands), rig.PATIENCE_S + 4 * seconds)
    seen = fleet.check_money(commands)
    rig.expect("the most creates at once for a customer", seen["peak_customer_creates"], 1)
    took_s = (seen["last_charge_ms"] - seen["first_charge_ms"]) / 1000
    shortest_s = max((len(commands) - 1) / CREATE_LIMIT, (len(line) - 1) * latency_s)
    return {"later_than_possible_%": 100 * (took_s / shortest_s - 1)}


def unequal_rates(fleet: Fleet, seconds: int) -> Figures:
    """Each worker has partitions of its own, all with more work than either rate allows."""
    fleet.stub.post("config", **STRIPE)
    fleet.start(["--stripe-rate=10"], ["--stripe-rate=100"])
    commands = payments("order", 3 * CREATE_LIMIT * seconds, [CARD])
    owners = fleet.partition_owners()
    fleet.publish(commands, range(len(owners)))
    before, after, elapsed_s = fleet.watch("requests", seconds)
    sent = after.keys() - before.keys()
    fleet.stop()
    fleet.check_money(commands, whole=False)
    senders = [owners[n % len(owners)] for n, command in enumerate(commands) if command.id in sent]
    return {
        "at_10_per_s": senders.count(0) / elapsed_s,
        "at_100_per_s": senders.count(1) / elapsed_s,
    }


def estimates(fleet: Fleet, seconds: int) -> Figures:
    """How much later (+) or sooner (-) than the truth `plan` and `status` put the month's end."""
    fleet.stub.post("config", **STRIPE)
    commands = payments("order", CREATE_LIMIT * seconds, MONTH)
    fleet.publish(commands)
    planned_s = fleet.ask("plan", *RATES)["duration_ms"] / 1000
    fleet.start(RATES)
    timeout_s = rig.PATIENCE_S + 4 * seconds
    _, began = fleet.await_attempts(1)
    guesses = {}
    for percent in (25, 50, 75):
        fleet.await_attempts(len(commands) * percent // 100, timeout_s)
        left_s = fleet.ask("status", *RATES)["seconds_left"]
        guesses[percent] = (time.monotonic(), float("nan") if left_s is None else left_s)
    _, ended = fleet.await_attempts(len(commands), timeout_s)
    fleet.check_money(commands)
    return {"plan_error_%": 100 * (planned_s / (ended - began) - 1)} | {
        f"status_error_at_{percent}_%": 100 * (left_s / (ended - asked) - 1)
        for percent, (asked, left_s) in guesses.items()
    }


TRIALS: dict[str, Trial] = {
    "one-worker": month,
    "three-workers": partial(month, workers=3),
    "open-debits": month_with_open_debits,
    "account-rate": partial(month, rates=["--stripe-rate=400"]),
    "uneven": partial(uneven, limit=100),
    "uneven-low-limit": partial(uneven, limit=50),
    "debits": debits,
    "imported": imported,
    "customer-500": partial(behind_a_customer, count=500),
    "customer-200k": partial(behind_a_customer, count=200_000),
    "customer-hangs": partial(behind_a_customer, count=40, hangs=True),
    "line": partial(long_line, part=0.5),
    "line-last": partial(long_line, part=0.5, is_last=True),
    "line-longest": partial(long_line, part=1.2),
    "unequal-rates": unequal_rates,
    "estimates": estimates,
}


def run(name: str, seconds: int) -> bool:
    try:
        with ExitStack() as stack:
            figures = TRIALS[name](Fleet(stack), seconds)
    except SystemExit as failure:
        print(f"{name:<18}FAILED: {failure}", flush=True)
        return False
    shown = "  ".join(f"{figure} {round(value, 2):,}" for figure, value in figures.items())
    print(f"{name:<18}{shown}", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"The trials are {', '.join(TRIALS)}."
    )
    parser.add_argument("names", nargs="*", metavar="TRIAL", help="only these trials")
    parser.add_argument(
        "--seconds",
        type=int,
        default=60,
        help="of work at the limit, or of watching; what has not happened by then shows as inf",
    )
    parser.add_argument("--jobs", type=int, default=1, help="trials to run side by side")
    options = parser.parse_args()
    if not set(options.names) <= set(TRIALS):
        parser.error(f"the trials are {', '.join(TRIALS)}")
    if min(options.seconds, options.jobs) < 1:
        parser.error("--seconds and --jobs must be at least 1")
    with ProcessPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(partial(run, seconds=options.seconds), options.names or TRIALS))
    raise SystemExit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
