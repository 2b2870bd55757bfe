"""A real board for a test, reached in this process or through the installed command."""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from typer.testing import CliRunner

from taskctl.cli.app import app
from taskctl.config.host import HostConfig
from taskctl.store.board import Board
from taskctl.tools.session import Session

TASKCTL = str(Path(sys.executable).with_name("taskctl"))
# A Monday.
START = datetime(2027, 1, 4, 12, tzinfo=UTC)


class Fleet:
    """Its zone is UTC. Its clock stands at `now`; set that to None for the real one."""

    def __init__(self, home, url, now=START):
        self.home = home
        self.url = url
        self.config = HostConfig(home / "config.toml", home / "taskctl.db", url, now)

    @property
    def now(self):
        return self.config.fixed_now

    @now.setter
    def now(self, moment):
        self.config.fixed_now = moment

    def advance(self, **span):
        self.now += timedelta(**span)

    def board(self, caller="human"):
        return Board.open(self.config, caller)

    def session(self, caller="human"):
        return Session(self.board(caller))

    def call(self, tool, /, by="human", **arguments):
        return self.session(by).call(tool, arguments)

    def items(self, tool, /, **arguments):
        return self.call(tool, all=True, **arguments)["items"]

    def task(self, title="A task", **fields):
        """Creates one, and returns its id."""
        return self.call("task_create", title=title, **fields)["id"]

    def get(self, task_id, by="human"):
        return self.call("task_query", action="get", id=task_id, by=by)

    def status(self, task_id, status, **more):
        return self.call("task_status", task_id=task_id, status=status, **more)

    def agent(self, agent_id, **fields):
        return self.call("agent_availability_set", agent_id=agent_id, **fields)

    def set(self, **scheduler_settings):
        for name, value in scheduler_settings.items():
            self.call("config_set", key=f"scheduler.{name}", value=value)

    def cycle(self, **arguments):
        return self.call("scheduler_run_cycle", **arguments)

    def inbox(self, agent_id, **arguments):
        return self.call("agent_inbox", by=agent_id, **arguments)["items"]

    def configure(self, toml):
        self.config.path.write_text(toml)

    def script(self, name, body):
        path = self.home / name
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def variables(self):
        return self.config.variables()

    def environment(self, **more):
        return os.environ | self.variables() | more

    def cli(self, *arguments, input=None, **variables):
        """The Typer app in this process."""
        return CliRunner().invoke(app, list(map(str, arguments)), input=input, env=self.variables() | variables)

    def json(self, *arguments, **options):
        result = self.cli(*arguments, **options)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    def run(self, *arguments, input="", **variables):
        """The installed command, as a process."""
        command = [TASKCTL, *map(str, arguments)]
        return subprocess.run(command, input=input, capture_output=True, text=True, env=self.environment(**variables))

    def spawn(self, *arguments, variables=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        return subprocess.Popen([TASKCTL, *map(str, arguments)], env=self.environment(**(variables or {})), **options)


def eventually(condition, seconds=60):
    """Waits for what another process is about to do, and returns it."""
    give_up_at = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < give_up_at, "it never happened"
        time.sleep(0.02)
    return found
