"""What a user installs: the package, its manual, completion and unit, and the deployment files."""

import json
import os
import re
import shutil
import subprocess

import pytest
import yaml

from harness import BUILD, CHARGEONCE, ROOT, commands


def output(*command, **options):
    done = subprocess.run(command, text=True, capture_output=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def command_names():
    sources = (ROOT / "io").rglob("cmd_*.c")
    return sorted(source.stem[4:].replace("_", "-") for source in sources)


def shutdown_timeout_s():
    reference = (ROOT / "docs" / "settings.md").read_text()
    return int(re.search(r"--shutdown-timeout TIME` \| `(\d+)s`", reference)[1])


def run_demo(prefix, directory, *args):
    """Runs it with a bare environment; it exits 0 only if the ledger and the stub agree."""
    env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(directory)}
    return output("chargeonce", "demo", *args, cwd=directory, env=env)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    output("cmake", "--install", BUILD, "--prefix", prefix)
    return prefix


def test_the_reference_is_current():
    generated = output(BUILD / "chargeonce-describe", "markdown")
    written = (ROOT / "docs" / "settings.md").read_text()
    assert written == generated, "run: ninja -C build update-docs"


def test_the_man_page_has_every_command_and_flag(installed):
    env = os.environ | {"MANPATH": str(installed / "share" / "man"), "MANWIDTH": "100"}
    page = subprocess.run(
        ["man", "--warnings", "chargeonce"], env=env, text=True, capture_output=True, check=True
    )

    assert page.stderr == ""
    assert sorted(re.findall(r"^   chargeonce (\S+)", page.stdout, re.MULTILINE)) == command_names()
    for name in command_names():
        flags = set(re.findall(r"^ +(--[a-z-]+)", output(CHARGEONCE, name, "--help"), re.MULTILINE))
        assert {flag for flag in flags if flag not in page.stdout} <= {"--help"}


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("doc", "doctor"),
        ("run --dr", "--drain"),
        ("doctor --dr", ""),
        ("doctor --key-w", "--key-window"),
        ("run --stripe-api ", "payment-intents charges"),
        ("run --format = deb", "debezium"),
        ("dead-letters re", "redrive"),
    ],
)
def test_bash_completion(installed, typed, offered):
    script = """
        source "$1"
        COMP_WORDS=(chargeonce "${@:2}") COMP_CWORD=$(($# - 1))
        _chargeonce chargeonce "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    completion = installed / "share" / "bash-completion" / "completions" / "chargeonce"
    assert output("bash", "-c", script, "-", completion, *typed.split(" ")).strip() == offered


def test_the_unit_is_valid_hardened_and_waits_for_shutdown(installed, tmp_path):
    text = (installed / "lib" / "systemd" / "system" / "chargeonce.service").read_text()
    unit = tmp_path / "chargeonce.service"
    unit.write_text(text.replace("ExecStart=", f"ExecStart={installed}/bin/"))

    verify = ["systemd-analyze", "verify", "--man=no", unit]
    assert subprocess.check_output(verify, stderr=subprocess.STDOUT, text=True) == ""
    output("systemd-analyze", "security", "--offline=yes", "--threshold=15", unit)
    assert int(re.search(r"TimeoutStopSec=(\d+)", text)[1]) > shutdown_timeout_s()


def test_the_alerts_and_the_dashboard_are_installed(installed):
    for source in (ROOT / "deploy" / "monitoring").iterdir():
        copy = installed / "share" / "chargeonce" / "monitoring" / source.name
        assert copy.read_bytes() == source.read_bytes()


def test_the_example_settings_are_accepted(installed, world):
    example = installed / "share" / "chargeonce" / "chargeonce.ini"
    world.run("migrate", "--config", example, "--database", f"dbname={world.database}")


def test_containers_get_known_settings_and_time_to_shut_down():
    def load(name):
        return yaml.safe_load((ROOT / "deploy" / name).read_text())

    worker = load("compose.yaml")["services"]["worker"]
    variables = worker["environment"] | load("kubernetes/config.yaml")["data"]
    reference = (ROOT / "docs" / "settings.md").read_text()
    for variable in (name for name in variables if name.startswith("CHARGEONCE_")):
        assert f"`--{variable.removeprefix('CHARGEONCE_').lower().replace('_', '-')} " in reference

    assert int(worker["stop_grace_period"].removesuffix("s")) > shutdown_timeout_s()
    for name in ("deployment", "month-end-job"):
        pod = load(f"kubernetes/{name}.yaml")["spec"]["template"]["spec"]
        assert pod["terminationGracePeriodSeconds"] > shutdown_timeout_s()


def test_the_package_runs_the_demo(tmp_path):
    output("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("chargeonce_*.deb")
    output("dpkg-deb", "--extract", package, tmp_path / "root")

    depends = output("dpkg-deb", "--field", package, "Depends")
    assert {"ca-certificates", "libcsv3", "libmicrohttpd12"} <= set(re.split(r"[ ,\n]", depends))
    (tmp_path / "few.jsonl").write_text("".join(f"{json.dumps(c)}\n" for c in commands(2000)))
    assert "39,990.00" in run_demo(tmp_path / "root" / "usr", tmp_path, "few.jsonl")


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_fresh_clone_installs_and_runs_the_demo(tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    output("git", "clone", ROOT.as_uri(), clone)
    output("cmake", "-B", "build", "-G", "Ninja", cwd=clone)
    output("ninja", "-C", "build", cwd=clone)
    output("cmake", "--install", "build", "--prefix", prefix, cwd=clone)
    shutil.rmtree(clone)

    assert "succeeded" in run_demo(prefix, tmp_path)
