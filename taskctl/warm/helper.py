"""The helper: loads the app once, and passes each caller to a worker forked from itself.

It never opens the board and never waits on a caller, so no call can hold up another.
"""

import gc
import math
import os
import re
import select
import signal
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from taskctl.programs.guard import on_parents_death
from taskctl.warm import control
from taskctl.warm.client import BOARD_GONE, peer_of, receive, send
from taskctl.warm.freshness import Snapshot

if TYPE_CHECKING:
    from taskctl.warm.worker import Service

IDLE_SECONDS = 600
# A worker costs less than the process that its caller would otherwise run, so callers are not queued for one.
MOST_WORKERS = 40
SPARE_WORKER_SECONDS = 5
_TICK_MILLISECONDS = 1000
# Its standard input, and the lock that makes it the only helper.
_RECORD = 0
_POWERS = re.compile(rb"\n(?:Uid|Gid|Groups|CapEff|NoNewPrivs|Seccomp|Max (?:cpu|file size|address)).*")


@dataclass
class Worker:
    pid: int
    channel: socket.socket
    free_since: float
    caller: socket.socket | None = None


class Helper:
    def __init__(self) -> None:
        self.path, self.record_path = control.places()
        self.snapshot = Snapshot()
        self.powers = powers_of(os.getpid())
        # The most recently freed comes last, and is used first: its caches are the fullest.
        self.workers: list[Worker] = []
        self.arrivals: list[socket.socket] = []
        self.listener: socket.socket | None = None
        self.socket_status: os.stat_result | None = None
        self.calls = 0
        # Time spent loading is not idle time.
        self.last_call_at = math.inf
        self.told_to_leave = False

    def run(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "told_to_leave", True))
        # If its starter ignored this signal, a dead worker's id could be reused before `_dismiss` came to it.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        try:
            self.service = self._load()
            if self._is_wanted():
                self.service.load_every_command()
                # Keeps the collector from copying, into each worker, the pages that they all share.
                gc.freeze()
                self._listen()
            while self.listener or self.workers:
                self._turn()
        finally:
            self._close_doors()

    def _load(self) -> "Service":
        from taskctl.config.host import load_config
        from taskctl.warm.worker import Service

        config = load_config()
        self.snapshot.add(config.path)
        service = Service(config)
        os.chdir("/")
        return service

    def _listen(self) -> None:
        # Bound under another name, so that the socket appears only once it is ready.
        draft = self.path.with_name(f"{os.getpid()}.new")
        draft.unlink(missing_ok=True)
        if self._is_wanted():
            self.listener = socket.create_server(str(draft), family=socket.AF_UNIX, backlog=128)
            self.listener.setblocking(False)
            self.socket_status = draft.stat()
            self._fork()
            draft.rename(self.path)
            self.last_call_at = time.monotonic()

    def _is_wanted(self) -> bool:
        return (
            not self.told_to_leave
            and _is_at(self.record_path, os.fstat(_RECORD))
            and (self.socket_status is None or _is_at(self.path, self.socket_status))
            and self.service.has_its_file()
            and self.snapshot.is_current()
            and time.monotonic() - self.last_call_at < IDLE_SECONDS
        )

    def _close_doors(self) -> None:
        """Makes way for a successor at once. Calls in progress go on."""
        for path, status in ((self.path, self.socket_status), (self.record_path, os.fstat(_RECORD))):
            if _is_at(path, status):
                path.unlink(missing_ok=True)
        if self.listener:
            self.listener.close()
        self.listener = self.socket_status = None

    def _turn(self) -> None:
        poll = select.poll()
        if self.listener:
            poll.register(self.listener, select.POLLIN)
        for worker in self.workers:
            poll.register(worker.channel, select.POLLIN)
            if worker.caller:
                poll.register(worker.caller, select.POLLHUP)
        ready = dict(poll.poll(_TICK_MILLISECONDS))
        for worker in list(self.workers):
            if worker.channel.fileno() in ready or (worker.caller and worker.caller.fileno() in ready):
                self._hear_from(worker)
        if self.listener and (not ready or self.listener.fileno() in ready):
            self._open_door(self.listener)
        free = [worker for worker in self.workers if not worker.caller]
        for worker in free:
            is_spare = worker is not free[-1] and time.monotonic() - worker.free_since > SPARE_WORKER_SECONDS
            if is_spare or not self.listener:
                self._dismiss(worker)

    def _open_door(self, listener: socket.socket) -> None:
        """A caller that is turned away sees the connection close, and runs the call itself."""
        with suppress(OSError):
            while True:
                self.arrivals.append(listener.accept()[0])
        # One look at the code serves all who arrived before it.
        if not self._is_wanted():
            self._close_doors()
        elif not self.workers:
            self._fork()
        while self.arrivals:
            if not (self.listener and self._admit(self.arrivals[0])):
                self.arrivals[0].close()
            del self.arrivals[0]

    def _admit(self, caller: socket.socket) -> bool:
        free = [worker for worker in self.workers if not worker.caller]
        with suppress(OSError):
            pid, user = peer_of(caller)
            if user != os.geteuid() or powers_of(pid) != self.powers:
                return False
            if _niceness(pid) < _niceness(0):
                # Only root could raise its priority, so it makes way for one that this caller starts.
                self._close_doors()
            elif free or len(self.workers) < MOST_WORKERS:
                worker = free[-1] if free else self._fork()
                _follow_pinning(pid, worker.pid)
                socket.send_fds(worker.channel, [b"."], [caller.fileno()])
                worker.caller = caller
                return True
        return False

    def _hear_from(self, worker: Worker) -> None:
        try:
            report = receive(worker.channel)
        except OSError:
            # It has died, or its caller has. A call ends with its caller, just as it would in the caller's process.
            self._dismiss(worker)
            if self.listener and worker.caller:
                self._fork()
            return
        if report == BOARD_GONE:
            self._close_doors()
        elif worker.caller:
            if report is not None:
                self.calls, self.last_call_at = self.calls + 1, time.monotonic()
                with suppress(OSError):
                    control.write_record(_RECORD, os.getpid(), self.calls)
            # The caller has answered all that it was sent, so there is room for this.
            with suppress(OSError), worker.caller:
                send(worker.caller, report)
            worker.caller, worker.free_since = None, time.monotonic()
            self.workers.sort(key=lambda one: one.free_since)

    def _fork(self) -> Worker:
        ours, theirs = socket.socketpair()
        if (pid := os.fork()) == 0:
            try:
                if end_with_helper := on_parents_death(signal.SIGKILL):
                    end_with_helper()
                inherited = [end for worker in self.workers for end in (worker.channel, worker.caller)]
                for end in filter(None, [*inherited, *self.arrivals, ours, self.listener, self.snapshot.watch]):
                    end.close()
                os.dup2(os.open(os.devnull, os.O_RDONLY), _RECORD)
                self.service.work(theirs)
            finally:
                os._exit(0)
        theirs.close()
        ours.setblocking(False)
        self.workers.append(Worker(pid, ours, time.monotonic()))
        return self.workers[-1]

    def _dismiss(self, worker: Worker) -> None:
        os.kill(worker.pid, signal.SIGKILL)
        os.waitpid(worker.pid, 0)
        for end in filter(None, (worker.channel, worker.caller)):
            end.close()
        self.workers.remove(worker)


def powers_of(pid: int) -> list[object]:
    """A caller in a sandbox, or under other limits, must neither gain the helper's powers nor be held to them."""
    with open(f"/proc/{pid}/status", "rb", 0) as status, open(f"/proc/{pid}/limits", "rb", 0) as limits:
        lines = _POWERS.findall(status.read() + limits.read())
    return [*lines, *(os.readlink(f"/proc/{pid}/{name}") for name in ("ns/mnt", "ns/net", "ns/user", "root"))]


def _niceness(pid: int) -> tuple[bool, bool, int]:
    policy = os.sched_getscheduler(pid)
    return policy == os.SCHED_IDLE, policy == os.SCHED_BATCH, os.getpriority(os.PRIO_PROCESS, pid)


def _follow_pinning(caller: int, worker: int) -> None:
    """A call runs on its caller's processors, and the helper on those of all its callers."""
    with suppress(OSError):
        os.sched_setaffinity(worker, processors := os.sched_getaffinity(caller))
        os.sched_setaffinity(0, processors | os.sched_getaffinity(0))


def _is_at(path: Path, status: os.stat_result | None) -> bool:
    try:
        return status is not None and os.path.samestat(path.stat(), status)
    except OSError:
        return False


if __name__ == "__main__":
    Helper().run()
    os._exit(0)
