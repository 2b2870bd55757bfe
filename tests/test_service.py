"""`taskctl up`, and the unit that runs it."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from urllib.request import urlopen

import pytest

from taskctl.service import child, supervisor
from tests.conftest import require
from tests.harness import Fleet, eventually
from tests.phone import Phone
from tests.watching import is_gone, pid_in

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")


class Up:
    def __init__(self, process, log):
        self.process, self._log = process, log

    def events(self, process, event):
        lines = [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]
        return [line for line in lines if (line["process"], line["event"]) == (process, event)]

    def pid(self, process, number=1):
        return eventually(lambda: self.events(process, "process_started")[number - 1 :])[0]["pid"]


@contextmanager
def running(command, log, **options):
    with log.open("w") as output, subprocess.Popen(command, stdout=output, **options) as process:
        try:
            yield Up(process, log)
        finally:
            process.kill()


def test_up_runs_everything_restarts_what_dies_follows_the_config_and_stops_cleanly(sqlite_fleet):
    fleet = sqlite_fleet
    fleet.now = None
    fleet.script("slow", "echo $$ > program.pid; exec sleep 600")
    quick = '[workers.quick]\ncommand = ["true"]\ndone_on_exit = true\n'
    fleet.configure(quick)
    first = fleet.task(assigned_to_agent="quick")
    with running(["taskctl", "up", "--port", "0"], fleet.home / "log", env=fleet.environment(), cwd=fleet.home) as up:
        [listening] = eventually(lambda: up.events("server", "output"))
        with urlopen(f"{listening['url']}/healthz") as health:
            assert health.status == 200
        eventually(lambda: fleet.get(first)["status"] == "done" and fleet.call("scheduler_status")["alive"])
        second = fleet.run("up")
        assert (second.returncode, f"pid {up.process.pid}" in second.stderr) == (5, True)
        os.kill(up.pid("scheduler"), signal.SIGKILL)
        fleet.configure("[workers")
        eventually(lambda: up.events("up", "warning"))
        assert not is_gone(up.pid("workers.quick"))
        fleet.configure('[workers.slow]\ncommand = ["./slow"]\n')
        task = fleet.task(assigned_to_agent="slow")
        pids = [pid_in(fleet.home / "program.pid"), up.pid("workers.slow"), up.pid("server"), up.pid("scheduler", 2)]
        eventually(lambda: is_gone(up.pid("workers.quick")))
        os.kill(up.pid("server"), signal.SIGSTOP)
        up.process.send_signal(signal.SIGHUP)
        assert (up.process.wait(60), [is_gone(pid) for pid in pids]) == (0, [True] * 4)
        assert [event["exit_code"] for event in up.events("server", "process_ended")] == [0]
    assert (fleet.get(task)["status"], (fleet.home / "taskctl.db").exists()) == ("todo", True)


def test_the_person_is_told_once_of_each_process_that_keeps_ending(sqlite_fleet, monkeypatch):
    def ends(name):
        return [event for event in events if (event["process"], event["event"]) == (name, "process_ended")]

    fleet, events = sqlite_fleet, []
    fleet.configure('[workers.lost]\ncommand = ["no-such-program"]\n[workers.once]\ncommand = ["true"]\ndrain = true\n')
    phone = Phone(fleet)
    monkeypatch.setattr(child, "FIRST_GAP_SECONDS", 0)
    monkeypatch.setattr(supervisor, "ENDS_BEFORE_TELLING", 1)
    for name, value in fleet.variables().items():
        monkeypatch.setenv(name, value)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        up = supervisor.Supervisor(fleet.board(), [f"--port={taken.getsockname()[1]}"], True, events.append)
        thread = threading.Thread(target=up.run)
        thread.start()
        try:
            eventually(lambda: len(ends("server")) > 1 and len(ends("workers.lost")) > 1 and ends("workers.once"))
        finally:
            up.stop()
            thread.join()
    server, worker = sorted(phone.new())
    assert ("Cannot listen" in server, "no-such-program" in worker, len(ends("workers.once"))) == (True, True, 1)


class Systemd:
    """Stands in for systemctl and loginctl, and records what they are asked."""

    def __init__(self, folder):
        self._calls, self.refusal = folder / "calls", folder / "refusal"
        self._calls.touch()
        for program in ("systemctl", "loginctl"):
            (folder / program).write_text(
                f'#!/bin/sh\necho "{program} $*" >> {self._calls}\n'
                f'if echo "$*" | grep -qsf {self.refusal}; then echo Failed to connect >&2; exit 1; fi\n'
            )
            (folder / program).chmod(0o755)
        self.variables = {"PATH": f"{folder}:{os.environ['PATH']}", "XDG_CONFIG_HOME": str(folder)}
        self.unit = folder / "systemd" / "user" / "taskctl.service"

    def calls(self):
        return self._calls.read_text().splitlines()


def test_the_service_is_installed_runs_on_this_board_and_is_removed(tmp_path, monkeypatch):
    systemd, home = Systemd(tmp_path), tmp_path / '50% "off" $HOME\'s é'
    home.mkdir()
    monkeypatch.chdir(home)
    fleet = Fleet(home, None, now=None)
    fleet.configure("[server]\nport = 0")
    installed = fleet.json("service", "install", **systemd.variables, OPENAI_API_KEY="sk-hidden")
    assert "systemctl --user enable --now taskctl.service" in systemd.calls()
    assert "loginctl --no-ask-password enable-linger" in systemd.calls()
    assert ("OPENAI_API_KEY" in installed["warnings"][-1], "sk-hidden" in systemd.unit.read_text()) == (True, False)
    analyze = require(shutil.which("systemd-analyze"), "systemd-analyze")
    checked = subprocess.run([analyze, "verify", systemd.unit], capture_output=True, text=True)
    assert (checked.returncode, "taskctl.service" in checked.stderr) == (0, False), checked.stderr

    text = systemd.unit.read_text().replace("%%", "%")
    environment = dict(shlex.split(value)[0].split("=", 1) for value in re.findall("^Environment=(.*)", text, re.M))
    command, folder = (re.search(f"{key}=(.*)", text)[1] for key in ("ExecStart", "WorkingDirectory"))
    with running(shlex.split(command), tmp_path / "log", env=environment, cwd=folder) as up:
        eventually(lambda: fleet.call("scheduler_status")["alive"] and up.events("server", "output"))
    # It was killed, and its processes do not outlive it.
    eventually(lambda: is_gone(up.pid("server")) and is_gone(up.pid("scheduler")))

    other = Fleet(tmp_path / "other", None, now=None)
    assert [other.cli("service", verb, **systemd.variables).exit_code for verb in ("install", "uninstall")] == [5, 5]
    assert [fleet.json("service", "uninstall", **systemd.variables)["removed"] for _ in range(2)] == [True, False]
    assert (systemd.calls()[-2], systemd.unit.exists()) == ("systemctl --user disable --now taskctl.service", False)


def test_a_password_goes_to_a_private_file_and_a_refusal_leaves_nothing(make_fleet, tmp_path):
    systemd = Systemd(tmp_path)
    with make_fleet("postgresql") as fleet:
        secrets, variables = fleet.home / "service.env", systemd.variables | {"PGPASSWORD": 'hunter"2$'}
        systemd.refusal.write_text("enable")
        refused = fleet.cli("service", "install", **variables)
        assert (refused.exit_code, "Failed to connect" in refused.stderr) == (75, True)
        assert (systemd.unit.exists(), secrets.exists()) == (False, False)
        systemd.refusal.write_text("linger")
        secrets.write_text("TASKCTL_DATABASE_URL=postgres://me:pw@earlier/board\n")
        assert fleet.cli("service", "install", **variables).exit_code == 5
        secrets.write_text("MINE=kept\nPGPASSWORD=old\n")
        installed = fleet.cli("service", "install", **variables).stdout
        assert ("log out" in installed, "hunter" in installed + systemd.unit.read_text()) == (True, False)
        assert (secrets.read_text(), secrets.stat().st_mode & 0o777) == (
            'MINE=kept\nPGPASSWORD="hunter\\"2\\$"\n',
            0o600,
        )
        assert f"EnvironmentFile={secrets}" in systemd.unit.read_text()
