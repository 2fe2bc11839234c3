"""`chargeonce demo` and deploy/quickstart.sh."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import wait_until
from harness.paths import CHARGEONCE, ROOT, STUB
from harness.trial import assert_untouched, logged, processes_in, scratch_directory

PAYMENTS = (
    "\ufeffInvoice;Customer ID;Amount;Currency;Payment Method ID\r\n"
    "it's \\{é,};cus_1;79,99;usd;\r\n"
    "b;cus_2;20,01;usd;pm_card_visa\r\n"
    "c;cus_3;500;jpy;pm_card_visa\r\n"
    "d;cus_4;5,00;usd;pm_card_chargeDeclined\r\n"
    "b;cus_2;20,01;usd;pm_card_visa\r\n"
)


@pytest.fixture
def scratch():
    with scratch_directory() as directory:
        yield directory


def row(output, label):
    return re.search(rf"^{label} +(.*)$", output, re.MULTILINE)[1].split()


def test_the_demo_survives_a_kill_and_ignores_the_real_settings(world, scratch, tmp_path):
    config = tmp_path / "real.ini"
    config.write_text(f"stripe-url = {world.stub.url}\ncap-charge = usd=0\nstripe-rate = 1\n")
    env = {"TMPDIR": str(scratch), "CHARGEONCE_CONFIG": str(config), "PGHOSTADDR": "127.0.0.1"}

    demo = world.run("demo", "--config", config, env=env, timeout=240)

    assert "Commands: 50,000, duplicates among them: 4,995." in demo.stdout
    assert row(demo.stdout, "Payments") == ["45,005", "878", "44,127", "44,127"]
    assert row(demo.stdout, "USD") == ["2,308,700.49", "44,510.54", "2,264,189.95", "2,264,189.95"]
    assert re.search(r"left [1-9][\d,]* in doubt.* replayed [1-9]", demo.stdout)
    assert_untouched(world)
    assert not list(scratch.iterdir())


def test_an_ordinary_user_runs_it_on_a_file(world, scratch):
    """The user nobody may not reach the build directory, and gets a copy."""
    for program in (CHARGEONCE, CHARGEONCE.with_name("chargeonce-loadtest"), STUB):
        shutil.copy(program, scratch)
    (scratch / "payments.csv").write_bytes(PAYMENTS.encode())
    words = [scratch / "chargeonce", "demo", scratch / "payments.csv", "--field", "orderId=invoice"]
    if os.geteuid() == 0:
        words = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", *words]

    demo = world.run(*words[1:], program=words[0], env={"TMPDIR": str(scratch)})

    assert row(demo.stdout, "Payments") == ["4", "1", "3", "3"]
    assert row(demo.stdout, "USD") == ["105.00", "5.00", "100.00", "100.00"]
    assert row(demo.stdout, "JPY") == ["500", "0", "500", "500"]
    assert "kill -9" in demo.stdout
    assert_untouched(world)


def test_a_bad_row_is_named_and_nothing_is_started(world):
    rows = "orderId,customerId,amount\na,cus_1,5.00\nb,cus_1,1.234\na,cus_1,6.00\n"

    demo = world.run("demo", "-", "--currency", "usd", stdin=rows, expect=1)

    assert re.findall(r"line (\d)", demo.stderr)[:2] == ["3", "4"]
    assert "bad rows: 2 of 3" in demo.stderr
    assert "trial_" not in demo.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_it(world, scratch, number):
    demo = world.spawn("demo", env={"TMPDIR": str(scratch)})
    logged(demo, "trial_charge")
    children = Path(f"/proc/{demo.pid}/task/{demo.pid}/children")
    wait_until(lambda: len(children.read_text().split()) == 3, "stub, PostgreSQL and worker")
    assert len(processes_in(scratch)) > 3

    demo.signal(number)

    demo.wait(1 if number == signal.SIGINT else -number)
    wait_until(lambda: not processes_in(scratch), "the end of its processes")
    if number == signal.SIGINT:
        assert "interrupted" in demo.stderr
        assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("present", "missing"),
    [([], "chargeonce-loadtest"), (["chargeonce-loadtest"], "chargeonce-stub")],
)
def test_it_needs_its_programs_beside_it(world, scratch, present, missing):
    alone = shutil.copy(CHARGEONCE, scratch)
    for name in present:
        shutil.copy(CHARGEONCE.with_name(name), scratch)

    demo = world.run("demo", program=alone, env={"TMPDIR": str(scratch)}, expect=1)

    assert f"{scratch}/{missing} is missing" in demo.stderr
    assert sorted(path.name for path in scratch.iterdir()) == ["chargeonce", *present]


def test_quickstart_refuses_a_missing_file_before_it_builds(world):
    script = world.run("absent.csv", program=ROOT / "deploy" / "quickstart.sh", expect=1)

    assert script.stderr == "quickstart.sh: cannot read absent.csv\n"
