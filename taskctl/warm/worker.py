"""A worker: runs one call at a time, in its caller's environment and folder, and through its caller's streams."""

import importlib
import os
import resource
import select
import socket
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from taskctl.cli.app import root_command
from taskctl.client.connect import is_remote
from taskctl.config.host import HostConfig
from taskctl.errors import TaskctlError
from taskctl.programs import own_process
from taskctl.store.board import Board
from taskctl.warm.client import BOARD_GONE, identity, receive, send
from taskctl.warm.cold import run_app
from taskctl.warm.streams import Stream

PROBE_SECONDS = 5
_TIDY_SECONDS = 0.1
# Python keeps the memory of one huge call, so a worker that has grown by this makes way for a new one.
MOST_GROWTH_KILOBYTES = 50_000


class Service:
    def __init__(self, config: HostConfig) -> None:
        self.identity = identity(dict(os.environb))
        self.board = None if is_remote() else Board.open(config)
        self.file = Path(self.board.engine.location) if self.board and self.board.engine.name == "sqlite" else None

    def has_its_file(self) -> bool:
        return self.file is None or self.file.exists()

    def load_every_command(self) -> None:
        """Done before any fork, so that a new worker has nothing left to build."""
        from taskctl.tools.catalog import all_actions

        for module in (
            "taskctl.client.remote",
            "taskctl.tools.session",
            "taskctl.cli.tables",
            "taskctl.transfer.loader",
        ):
            importlib.import_module(module)
        for action in all_actions():
            action.model.model_rebuild()
        groups = [root_command()]
        for group in groups:
            commands = [group.get_command(None, name) for name in group.list_commands(None)]
            groups += [command for command in commands if hasattr(command, "list_commands")]

    def work(self, channel: socket.socket) -> None:
        """Takes callers from the helper, and reports each call's exit code for the helper to pass on."""
        own_process.serving_others = True
        inherited = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < inherited + MOST_GROWTH_KILOBYTES:
            if self.board:
                self._await_caller(channel, self.board)
            [descriptor] = socket.recv_fds(channel, 1, 1)[1]
            with socket.socket(fileno=descriptor) as caller:
                send(caller, None)
                exit_code = self._serve(caller, receive(caller))
            send(channel, exit_code)

    def _await_caller(self, channel: socket.socket, board: Board) -> None:
        while not select.select([channel], [], [], _TIDY_SECONDS if self.file else PROBE_SECONDS)[0]:
            if self.file:
                # Folds in the log that a killed worker left, or two that closed the file at once.
                board.engine.close()
                return
            try:
                board.last_event_id()
            except TaskctlError:
                send(channel, BOARD_GONE)

    def _serve(self, caller: socket.socket, request: Any) -> int | None:
        """The exit code, or None to hand the call back."""
        if request is None or request[0] != self.identity:
            return None
        _, args, environment, folder, streams = request
        try:
            os.chdir(folder)
            _adopt(environment)
        except (OSError, ValueError):
            return None
        line = _Line(caller, streams)
        try:
            return run_app(args)
        except own_process.HandBack:
            if line.has_written:
                raise
            return None
        finally:
            line.hang_up()
            os.chdir("/")
            # Between calls the file must be whole and unheld, so that it can be copied, replaced or removed.
            if self.board and self.file:
                self.board.engine.pool.dispose()


def _adopt(environment: dict[bytes, bytes]) -> None:
    if (present := dict(os.environb)) != environment:
        for name in present.keys() - environment.keys():
            del os.environb[name]
        os.environb.update(environment.items() - present.items())
    time.tzset()


class _Line:
    """Stands in for the standard streams. The caller does each read and write, so its descriptors stay its own."""

    def __init__(self, caller: socket.socket, described: list[Any]) -> None:
        self.caller = caller
        self.has_written = False
        transfers = (partial(self._ask, "read"), partial(self._write, 1), partial(self._write, 2))
        self.streams = [Stream(transfers[fd], fd == 0, described[fd][0]) for fd in range(3)]
        self.texts = [stream.as_text(*text) for stream, (_, *text) in zip(self.streams, described, strict=True)]
        sys.stdin, sys.stdout, sys.stderr = self.texts
        own_process.read_through_caller = partial(self._ask, "file")
        # Rich and Typer ask this of the process's own descriptors.
        os.get_terminal_size = lambda fd=1: os.terminal_size(self._ask("size", fd))

    def hang_up(self) -> None:
        """Drops whatever is still buffered."""
        for stream in self.streams:
            stream.close()

    def _write(self, fd: int, data: bytes) -> Any:
        self.has_written = True
        return self._ask("write", fd, data)

    def _ask(self, *request: Any) -> Any:
        try:
            send(self.caller, request)
            error_number, answer = receive(self.caller)
        except OSError:  # The caller is dead, and nothing more may be done in its name.
            os._exit(0)
        if answer is None:
            raise OSError(error_number, os.strerror(error_number))
        return answer
