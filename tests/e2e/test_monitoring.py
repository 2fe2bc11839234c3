"""Metrics, health, the alert rules and the dashboard."""

import json
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request

import pytest

from harness import command, commands, wait_until
from harness.faults import set_read_only, wait_for_states
from harness.monitoring import get, watched_worker
from harness.paths import ROOT
from harness.tls import free_port

RULES = ROOT / "deploy/monitoring/alerts.yaml"
DASHBOARD = ROOT / "deploy/monitoring/dashboard.json"


def samples(address):
    lines = [line for line in get(address, "/metrics")[1].splitlines() if line[0] != "#"]
    return {name.removeprefix("chargeonce_"): float(v) for name, v in map(str.split, lines)}


def test_metrics_tell_what_happened(world):
    paid = commands(10, amount=1000)
    world.stub.script("order_0", "429")
    world.stub.script("doubted", "500")
    declined = command("poor", paymentMethodId="pm_card_chargeDeclined")
    world.publish([*paid, *paid[:3], declined, command("doubted", 2500), "{bad"])
    _, address = watched_worker(world, "--cap-day", "usd=500")
    expected = {
        'payments_total{state="succeeded"}': 10,
        'payments_total{state="declined"}': 1,
        'cap_used_ratio{cap="cap_day",currency="usd"}': 0.25,
        "records_total": 16,
        "duplicates_total": 3,
        "stripe_throttled_total": 1,
        "unknown_payments": 1,
        "open_dead_letters": 1,
        "lag_records": 0,
    }
    wait_until(lambda: expected.items() <= samples(address).items(), "the figures")
    wait_until(lambda: samples(address)["oldest_unknown_age_seconds"] > 0, "the age to grow")
    assert samples(address)["stripe_request_duration_seconds_count"] >= 14
    text = get(address, "/metrics")[1]
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert get(address, "/readyz") == (200, "ok\n")
    assert get(address, "/other")[0] == 404
    world.assert_charged(paid)


def test_health_fails_for_a_stall_and_not_for_an_outage_or_a_pause(make_world):
    """The excused workers have waited longer than the stalled one by the time that it fails."""
    outage, paused, read_only, stuck = (make_world() for _ in range(4))
    excused = {
        "waiting for Stripe\n": (outage, lambda: outage.stub.outage("503")),
        "paused\n": (paused, lambda: paused.run("pause")),
        "not connected\n": (read_only, lambda: set_read_only(read_only, True)),
    }
    addresses = []
    for excuse, (world, cause) in excused.items():
        _, address = watched_worker(world, "--stripe-timeout", "1s")
        cause()
        world.publish(commands(500))
        wait_until(lambda a=address, e=excuse: get(a, "/readyz") == (503, e), excuse)
        addresses.append(address)

    _, address = watched_worker(stuck, "--stripe-timeout", "1s")
    sent = commands(1)
    with stuck.connect(autocommit=False) as rival:
        rival.execute("INSERT INTO chargeonce.payments (id, state) VALUES ('order_0', 'canceled')")
        stuck.publish(sent)
        wait_until(lambda: get(address, "/healthz")[0] == 503, "the stall to show")
        assert [get(other, "/healthz")[0] for other in addresses] == [200] * 3
        rival.rollback()
    wait_for_states(stuck, succeeded=1)
    wait_until(lambda: get(address, "/healthz") == (200, "ok\n"), "health to return")
    stuck.assert_charged(sent)


def test_an_address_that_cannot_be_had_is_one_line(world):
    taken = world.stub.url.removeprefix("http://")
    for address, words in ((taken, "in use"), ("9464", "HOST:PORT")):
        (line,) = world.run("run", "--metrics-listen", address, expect=1).stderr.splitlines()
        assert words in line


# For each alert: series that are quiet for 20 minutes and then bad for 40.
ALERTS = {
    "UnknownPaymentIsOld": {"oldest_unknown_age_seconds": "2400+60x60"},
    "Mismatch": {"open_mismatches": "0x20 1x40"},
    "NoWorker": {"ledger_connected": "1x20 0x40"},
    "Stalled": {"stalled": "0x20 1x40"},
    "StripeDown": {"stripe_down": "0x5 1 0x14" + " 1 0" * 20},
    "Paused": {"paused": "0x8 1x10 0 1x40"},
    "DeadLetters": {"open_dead_letters": "0x20 3x40"},
    "PaymentsHeld": {'payments_total{state="held"}': "0x20 5x40"},
    "CapNearlyUsed": {"cap_used_ratio": "0.5x20 0.95x40"},
    "Throttled": {
        "stripe_requests_total": "0+1000x60",
        "stripe_throttled_total": "0+5x20 200+100x40",
    },
    "CannotCharge": {
        'trouble{cause="key_refused"}': "0x20 1x40",
        'trouble{cause="stripe_down"}': "1x60",
    },
    "DisputeToAnswer": {"disputes_to_answer": "0x20 1x40"},
    "AwaitingCustomer": {"payments_awaiting_customer": "0x20 1x40"},
    "RefundFailed": {"failed_refunds": "0x20 1x40"},
    "EventsMissed": {"events_missed": "0x20 1x40"},
    "JobStuck": {"jobs_stuck": "0x20 1x40"},
    "LedgerBehind": {"ledger_behind": "0x20 1x40"},
}


@pytest.mark.parametrize("alert", ALERTS)
def test_an_alert_fires_when_it_should(alert, tmp_path):
    firing = f'count(ALERTS{{alertname="Chargeonce{alert}", alertstate="firing"}})'
    case = {
        "interval": "1m",
        "input_series": [
            {"series": f"chargeonce_{name}", "values": values}
            for name, values in ALERTS[alert].items()
        ],
        "promql_expr_test": [
            {"expr": firing, "eval_time": "19m", "exp_samples": []},
            {"expr": firing, "eval_time": "59m", "exp_samples": [{"labels": "{}", "value": 1}]},
        ],
    }
    path = tmp_path / "case.json"
    path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))
    subprocess.run(["promtool", "test", "rules", path], check=True)


def test_every_alert_is_tested_and_has_a_runbook_entry():
    names = re.findall(r"alert: Chargeonce(\w+)", RULES.read_text())
    assert names == list(ALERTS)
    assert names == re.findall(
        r"^\| `([A-Z]\w+)` \|", (ROOT / "docs/monitoring.md").read_text(), re.M
    )


def test_a_real_prometheus_answers_every_query_of_the_dashboard(world):
    _, address = watched_worker(world, "--cap-day", "usd=1000000", "--stripe-rate", "50")
    world.publish(commands(5000))
    scrape = {"job_name": "chargeonce", "static_configs": [{"targets": [address]}]}
    config = world.directory / "prometheus.json"
    config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]}))
    server = f"127.0.0.1:{free_port()}"
    world.spawn(
        f"--config.file={config}",
        f"--web.listen-address={server}",
        "--storage.tsdb.path=tsdb",
        program="prometheus",
    )

    def answers(query):
        status, body = get(server, "/api/v1/query?" + urllib.parse.urlencode({"query": query}))
        results = json.loads(body)["data"]["result"] if status == 200 else []
        return results and all(result["value"][1] != "NaN" for result in results)

    panels = json.loads(DASHBOARD.read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    assert len(queries) == 17
    for query in queries:
        wait_until(lambda q=query: answers(q.replace("$__rate_interval", "30s")), query)
    exposed = get(address, "/metrics")[1]
    assert [
        name for name in re.findall(r"chargeonce_\w+", RULES.read_text()) if name not in exposed
    ] == []
