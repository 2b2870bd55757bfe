"""The unit and the crontab line, checked and run as their managers would."""

import re
import shlex
import shutil
import subprocess

import pytest

from tests.conftest import require
from tests.harness import Fleet, eventually


@pytest.fixture
def odd_fleet(tmp_path):
    home = tmp_path / '50% "off" $HOME\'s é'
    home.mkdir()
    return Fleet(home, None, now=None)


def run_as_cron(line):
    assert line.startswith("* * * * * ")
    assert not re.search(r"(?<!\\)%", line)
    return subprocess.run(["/bin/sh", "-c", line[10:].replace(r"\%", "%")], env={}, cwd="/", capture_output=True)


@pytest.mark.parametrize("flags", [[], ["--system"]])
def test_systemd_accepts_the_unit(odd_fleet, tmp_path, flags):
    analyze = require(shutil.which("systemd-analyze"), "systemd-analyze")
    unit = tmp_path / "taskctl-scheduler.service"
    unit.write_text(odd_fleet.cli("scheduler", "install", "systemd", *flags).stdout)
    checked = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert (checked.returncode, unit.name in checked.stderr) == (0, False), checked.stderr
    assert "\nKillMode=process\n" in unit.read_text()


def test_the_units_command_runs_on_this_board(odd_fleet):
    unit = odd_fleet.cli("scheduler", "install", "systemd").stdout.replace("%%", "%")
    environment = dict(shlex.split(value)[0].split("=", 1) for value in re.findall("^Environment=(.*)", unit, re.M))
    with subprocess.Popen(shlex.split(re.search("ExecStart=(.*)", unit)[1]), env=environment, cwd="/") as scheduler:
        try:
            eventually(lambda: odd_fleet.call("scheduler_status")["alive"])
        finally:
            scheduler.terminate()
    assert scheduler.returncode == 0


def test_the_crontab_line_runs_a_silent_cycle_on_this_board(odd_fleet):
    finished = run_as_cron(odd_fleet.cli("scheduler", "install", "cron").stdout)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, b"", b"")
    assert odd_fleet.call("scheduler_status")["alive"]


def test_a_password_is_read_from_a_file_and_never_printed(make_fleet):
    with make_fleet("postgresql") as fleet:
        fleet.now = None
        url = f"{fleet.url}{'&' if '?' in fleet.url else '?'}password=hunter2"
        unit, line = (fleet.run("scheduler", "install", one, TASKCTL_DATABASE_URL=url) for one in ("systemd", "cron"))
        assert "hunter2" not in unit.stdout + unit.stderr + line.stdout + line.stderr
        assert f"EnvironmentFile={fleet.home}/scheduler.env" in unit.stdout
        assert "scheduler.env" in line.stderr
        assert run_as_cron(line.stdout).returncode != 0
        assert not (fleet.home / "taskctl.db").exists()
        (fleet.home / "scheduler.env").write_text(f"TASKCTL_DATABASE_URL='{url}'\n")
        assert run_as_cron(line.stdout).returncode == 0
        assert fleet.call("scheduler_status")["alive"]


def test_it_says_when_no_person_can_be_reached(sqlite_fleet):
    printed = sqlite_fleet.cli("scheduler", "install", "cron")
    assert "No person can be reached" in printed.stderr
    assert "TASKCTL_NOW" not in printed.stdout
    sqlite_fleet.configure('[transports.human]\ncommand = ["true"]')
    assert sqlite_fleet.cli("scheduler", "install", "cron").stderr == ""
