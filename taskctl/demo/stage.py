"""The throwaway board, its transports and its scheduler, and clearing them away."""

import fcntl
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from taskctl.config.host import HostConfig
from taskctl.demo import agent, check_schema
from taskctl.errors import Conflict
from taskctl.formats.jsonio import dumps
from taskctl.projects.git import Git, GitError, require_recent_git
from taskctl.projects.registry import add_project
from taskctl.scheduler.loop import run_loop
from taskctl.store import revision
from taskctl.store.board import Board

_CLEARING_SECONDS = 10


@contextmanager
def throwaway_board(database_url: str | None, pace_seconds: float) -> Iterator[Board]:
    """Its clock stands still until the story moves it, so that half an hour of silence need not take that long."""
    # The agents inherit this environment, and must not find the user's own board or server in it.
    for name in [name for name in os.environ if name.startswith(("TASKCTL_", "OPENCLAW_"))]:
        del os.environ[name]
    os.environ["TASKCTL_WARM"] = "0"
    with tempfile.TemporaryDirectory(prefix="taskctl-demo-") as folder:
        home = Path(folder)
        config = HostConfig(home / "config.toml", home / "taskctl.db", database_url, datetime.now(UTC))
        config.path.write_text(_configuration(pace_seconds), encoding="utf-8")
        _add_repository(config)
        board = Board.open(config)
        with board.connection() as connection:
            if revision.stored(connection):
                raise Conflict(f"{board.engine.location} already holds a board", "The demo needs an empty database.")
        with board.read():
            pass  # The first transaction sets the board up.
        with _scheduler_running(board, home / agent.CURTAIN):
            yield board


def _add_repository(config: HostConfig) -> None:
    """On a machine without a recent Git, the story leaves its scenes out."""
    with suppress(GitError):
        require_recent_git()
        (folder := config.path.with_name(agent.PROJECT)).mkdir()
        git = Git(folder)
        git("init", "--quiet", "--template=", "--initial-branch=main")
        for key, value in (("user.name", "demo"), ("user.email", "demo@localhost"), ("commit.gpgSign", "false")):
            git("config", key, value)
        git("commit", "--quiet", "--allow-empty", "--message", "Start the API")
        add_project(config, agent.PROJECT, {"path": str(folder), "reviewer": "reviewer"})


def _configuration(pace_seconds: float) -> str:
    def script(*arguments: object) -> str:
        return dumps([sys.executable, "-I", *map(str, arguments)]).decode()

    return f"""
[transports.default]
command = {script(agent.__file__, pace_seconds)}

[transports.human]
command = ["true"]

[checks.schema]
command = {script(check_schema.__file__, agent.SCHEMA)}
"""


@contextmanager
def _scheduler_running(board: Board, curtain_path: Path) -> Iterator[None]:
    earlier, scheduling = set(threading.enumerate()), Board(board.config, board.engine)
    try:
        with curtain_path.open("w") as curtain:
            fcntl.flock(curtain, fcntl.LOCK_EX)
            threading.Thread(target=run_loop, args=(scheduling,), daemon=True).start()
            yield
    finally:
        scheduling.stop.set()
        board.stop.set()
        # Each turn has a thread, which lasts until the turn's processes are gone.
        give_up_at = time.monotonic() + _CLEARING_SECONDS
        while (threads := set(threading.enumerate()) - earlier) and time.monotonic() < give_up_at:
            threads.pop().join(0.1)
