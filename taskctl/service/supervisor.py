"""Keeps the server, the scheduler and each of `config.toml`'s workers running, each in a process of its own."""

import fcntl
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import orjson

from taskctl.config.host import WorkerConfig
from taskctl.delivery.transports import tell_person_directly
from taskctl.errors import Conflict, Invalid, TaskctlError, Unavailable
from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.service.child import Child
from taskctl.store.board import Board

TICK_SECONDS = 0.2
# The server may take a minute over the requests that it has in hand.
STOP_SECONDS = 75
# About two minutes of tries.
ENDS_BEFORE_TELLING = 8
_LOOK_SECONDS = 1


class Supervisor:
    def __init__(self, board: Board, server_options: list[str], as_json: bool, report: Callable[[Json], None]) -> None:
        """`report` takes events from any thread, and must neither wait nor fail."""
        self._board, self._as_json, self._report = board, as_json, report
        self._own = [
            self._child("server", "serve", "--no-scheduler", *server_options, "--json"),
            self._child("scheduler", "scheduler", "run", "--loop"),
        ]
        # The workers that config.toml asks for, and those that have a process or will have one.
        self._tables = self._last_read = board.config.file.workers
        self._workers: dict[str, tuple[Child, WorkerConfig]] = {}
        self._looked_at = time.monotonic()
        self._config_fault: str | None = None
        self._is_stopping = False

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._is_stopping = True

    def run(self) -> None:
        with _only_one(self._board):
            self._set_up_board()
            try:
                while not self._is_stopping:
                    self._follow_config()
                    for child in self._children():
                        self._tend(child)
                    time.sleep(TICK_SECONDS)
            finally:
                self._stop_all()

    def _set_up_board(self) -> None:
        """A board that needs its operator ends `up` at once. One that is out of reach may come back."""
        with suppress(Unavailable), self._board.read():
            pass

    def _child(self, name: str, *arguments: str) -> Child:
        form = [] if "--json" in arguments else ["--json" if self._as_json else "--table"]
        return Child(name, [*arguments, *form], partial(self._relay, name))

    def _children(self) -> list[Child]:
        return [*self._own, *(child for child, _ in self._workers.values())]

    def _follow_config(self) -> None:
        if time.monotonic() - self._looked_at >= _LOOK_SECONDS:
            self._read_config()
        for agent, (child, table) in list(self._workers.items()):
            if self._tables.get(agent) != table:
                child.stop()
                if child.process is None:
                    del self._workers[agent]
        for agent in self._tables.keys() - self._workers.keys():
            self._workers[agent] = self._child(f"workers.{agent}", "work", f"--as={agent}"), self._tables[agent]

    def _read_config(self) -> None:
        self._looked_at = time.monotonic()
        try:
            tables, self._config_fault = self._board.config.file.workers, None
        except Invalid as error:
            if error.message != self._config_fault:
                self._say("up", "warning", f"The workers stay as they are: {error.message}")
            self._config_fault = error.message
            return
        # Only when it reads the same twice: a file that is being saved is empty for a moment.
        if tables == self._last_read:
            self._tables = tables
        self._last_read = tables

    def _tend(self, child: Child) -> None:
        if (exit_code := self._reap(child)) is not None and child.stopped_at is None:
            drains = any(one is child and table.drain for one, table in self._workers.values())
            if exit_code == 0 and drains:
                child.due_at = float("inf")
                self._say(child.name, "process_ended", "Its queue is empty", exit_code=0)
            else:
                self._restart_later(child, _ending(exit_code), exit_code)
        elif child.process is None and child.stopped_at is None and time.monotonic() >= child.due_at:
            try:
                pid = child.start()
            except OSError as error:
                self._restart_later(child, f"Could not start: {error.strerror}", None)
            else:
                self._say(child.name, "process_started", f"Started as pid {pid}", pid=pid)

    def _reap(self, child: Child) -> int | None:
        if child.process and child.stopped_at and time.monotonic() - child.stopped_at > STOP_SECONDS:
            child.process.kill()
        if (exit_code := child.reap()) is not None and child.stopped_at:
            self._say(child.name, "process_ended", "Stopped", exit_code=exit_code)
        return exit_code

    def _restart_later(self, child: Child, ending: str, exit_code: int | None) -> None:
        self._say(child.name, "process_ended", f"{ending}. Next try in {child.put_off():g} s", exit_code=exit_code)
        if child.ends_in_a_row >= ENDS_BEFORE_TELLING and not child.was_told:
            words = " ".join(_message(_as_event(line)) for line in child.last_lines) or ending
            text = f"`taskctl up` cannot keep its {child.name} running: {one_line(words, 1000)}"
            # An outage of the board is one cause, which the scheduler tells.
            with suppress(TaskctlError):
                if child.name != "scheduler" and exit_code == Unavailable.exit_code:
                    with self._board.write(dry_run=True):
                        pass
                child.was_told = tell_person_directly(self._board, text)

    def _stop_all(self) -> None:
        for child in self._children():
            child.stop()
        while running := [child for child in self._children() if child.process]:
            time.sleep(TICK_SECONDS / 4)
            for child in running:
                self._reap(child)

    def _relay(self, name: str, line: str) -> None:
        event = _as_event(line)
        self._report({"process": name, "event": "output"} | event | {"message": _message(event)})

    def _say(self, name: str, event: str, message: str, **more: object) -> None:
        self._report({"process": name, "event": event, "message": message} | more)


def _as_event(line: str) -> Json:
    with suppress(orjson.JSONDecodeError):
        if isinstance(parsed := orjson.loads(line), dict):
            return parsed
    return {"message": line}


def _message(event: Json) -> str:
    match event:
        case {"error": {"message": message, "hint": hint}}:
            return f"Error: {message}" + (f". {hint}" if hint else "")
        case {"url": url}:
            return f"Listening on {url}"
    return str(event.get("message", ""))


def _ending(exit_code: int) -> str:
    return f"Exited with code {exit_code}" if exit_code >= 0 else f"Ended by a signal ({signal.strsignal(-exit_code)})"


@contextmanager
def _only_one(board: Board) -> Iterator[None]:
    """A second one would double every worker."""
    path = board.config.default_database.with_name("up.lock")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        record = path.open("a+b", 0)
    except OSError as error:
        raise Unavailable(f"Cannot open {path}: {error.strerror}") from None
    with record:
        try:
            fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(
                f"`taskctl up` is already running for {board.config.path}, as pid {path.read_text() or 'unknown'}",
                "Stop it first. If it is a service: taskctl service uninstall",
            ) from None
        with suppress(OSError):  # A full disk is no reason not to start.
            record.truncate(0)
            record.write(b"%d" % os.getpid())
        yield
