"""Stands between taskctl and a command, and ends the command when taskctl dies, hangs or asks.

Run as `python -I -S guard.py SOCKET_FD TIME_LIMIT DEADLINE GRACE LEFTOVERS GAP COMMAND...`, with few imports so that
it starts fast. LEFTOVERS is `keep` or `end`: what becomes of the children of a command that exits by itself. With a
GAP above 0, it gathers what the command prints and passes it on that often, in the frames that `capture.py` reads.
It reads later deadlines from the socket, one a line, and takes the socket's end as the order to stop.
It writes the command's process id, and then how the command ended. `guarded.py` is the other side.
"""

import fcntl
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable

_PR_SET_PDEATHSIG = 1
_READ_BYTES = 65536


def main(
    link: int, time_limit: float, deadline: float, grace: float, leftovers: str, gap: float, *command: str
) -> None:
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    output = _Output(gap) if gap else None
    stdout, stderr = output.their_ends if output else (None, None)
    try:
        # Not posix_spawn, whose `setsid` some builds of Python lack.
        process = subprocess.Popen(
            command, stdout=stdout, stderr=stderr, start_new_session=True, preexec_fn=on_parents_death(signal.SIGKILL)
        )
    except OSError as error:
        _tell(link, f"0\nunstartable {error.errno}")
        return
    pid = process.pid
    _tell(link, str(pid))
    if output:
        output.start()
    ending = _wait(pid, link, signals, time.monotonic() + time_limit, deadline)
    if (ending, leftovers) != ("exited", "keep"):
        _end_groups(_groups_under(pid), grace)
    _tell(link, f"{ending} {os.waitstatus_to_exitcode(_statuses.get(pid, signal.SIGKILL))}")
    if output:
        output.finish()


class _Output(threading.Thread):
    """Both streams in their order. A reader that stalls holds up this thread and the command, but not the guard.

    One pipe for both would lose which was which, and two plain ones would lose the order. So on Linux each pipe holds
    one write at a time, and epoll reports the two in the order in which they were filled.
    """

    def __init__(self, gap: float) -> None:
        super().__init__()
        self._gap, self._frames = gap, bytearray()
        if sys.platform == "linux":
            self._poll, self._unit, events = select.epoll(), 1, select.EPOLLIN | select.EPOLLET
            pipes = [os.pipe2(os.O_DIRECT | os.O_CLOEXEC) for _ in range(2)]
            self._size = max(fcntl.fcntl(ours, fcntl.F_SETPIPE_SZ, 1) for ours, _ in pipes)
        else:
            self._poll, self._unit, events = select.poll(), 1000, select.POLLIN
            pipes = [os.pipe() for _ in range(2)]
        self._streams = {ours: stream for stream, (ours, _) in enumerate(pipes, 1)}
        # These stay open here too, so no pipe ever reads as ended.
        self.their_ends = [theirs for _, theirs in pipes]
        self._is_over, self._say_over = os.pipe()
        for ours in (*self._streams, self._is_over):
            os.set_blocking(ours, False)
            self._poll.register(ours, events)

    def finish(self) -> None:
        """A daemon could keep the pipes open for ever."""
        os.close(self._say_over)
        self.join()

    def run(self) -> None:
        send_at, is_over = 0.0, False
        while not is_over:
            for pipe, _ in self._poll.poll(max(0, send_at - time.monotonic()) * self._unit if self._frames else -1):
                if pipe == self._is_over:
                    is_over = True
                else:
                    self._read(pipe)
            if is_over or len(self._frames) > _READ_BYTES or time.monotonic() >= send_at:
                self._empty_enlarged_pipes()
                self._send()
                send_at = time.monotonic() + self._gap

    def _read(self, pipe: int) -> int:
        try:
            data = os.read(pipe, _READ_BYTES)
        except BlockingIOError:
            return 0
        self._frames += (len(data) << 8 | self._streams[pipe]).to_bytes(4) + data
        return len(data)

    def _empty_enlarged_pipes(self) -> None:
        """Some programs enlarge their pipe, which then holds many writes behind one event."""
        for pipe in self._streams if sys.platform == "linux" else ():
            if (room := fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)) > self._size:
                while room > 0 and (size := self._read(pipe)):
                    room -= size

    def _send(self) -> None:
        try:
            while self._frames:
                del self._frames[: os.write(1, self._frames)]
        except OSError:  # Nobody is left to read it.
            self._frames.clear()


def on_parents_death(number: int) -> Callable[[], object] | None:
    """A `preexec_fn` that has Linux send the child that signal once this thread has gone, however it went."""
    if sys.platform != "linux":
        return None
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(number))


_statuses: dict[int, int] = {}


def _reap() -> None:
    try:
        pid, status = os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return
    _statuses[pid] = status


def _wait(pid: int, link: int, signals: int, limit_at: float, deadline: float) -> str:
    unread = b""
    while pid not in _statuses:
        # The deadline is on the wall clock, which runs on while the machine sleeps, as a lease does.
        to_limit, to_deadline = limit_at - time.monotonic(), deadline - time.time()
        if min(to_limit, to_deadline) <= 0:
            return "timed_out" if to_limit <= 0 else "abandoned"
        ready = select.select([link, signals], [], [], min(to_limit, to_deadline, 1))[0]
        if signals in ready:
            if set(os.read(signals, 100)) != {signal.SIGCHLD}:
                return "stopped"
            _reap()
        elif link in ready:
            if not (received := _receive(link)):
                return "stopped"
            *lines, unread = (unread + received).split(b"\n")
            deadline = float(lines[-1]) if lines else deadline
    return "exited"


def _processes() -> list[tuple[int, int, int, int]]:
    """The id, parent, group and session of each living process, where /proc lists them."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                state, parent, group, session, *_ = file.read().rpartition(b")")[2].split()
        except (OSError, ValueError):
            continue
        if state != b"Z":
            found.append((int(name), int(parent), int(group), int(session)))
    return found


def _groups_under(pid: int) -> set[int]:
    """Agent programs give their tools groups of their own. Only a daemon, with a session of its own, escapes."""
    processes = _processes()
    groups = {pid} | {group for _, _, group, session in processes if session == pid}
    while True:
        members = {member for member, _, group, _ in processes if group in groups}
        if not (more := {group for _, parent, group, _ in processes if parent in members} - groups):
            return groups
        groups |= more


def _end_groups(groups: set[int], grace: float) -> None:
    """Asks first, then insists."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        groups = {group for group in groups if _send(group, number)}
        give_up_at = time.monotonic() + grace
        while groups and time.monotonic() < give_up_at:
            time.sleep(0.02)
            # Where nothing reaps orphans, a group of dead processes still takes signals.
            living = {group for _, _, group, _ in _processes()} or groups
            _reap()
            groups = {group for group in groups & living if _send(group, 0)}


def _send(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _receive(link: int) -> bytes:
    try:
        return os.read(link, 4096)
    except ConnectionResetError:
        return b""


def _tell(link: int, line: str) -> None:
    try:
        os.write(link, f"{line}\n".encode())
    except OSError:  # Nobody is left to hear, and the command must still be ended.
        return


if __name__ == "__main__":
    limit, deadline, grace = map(float, sys.argv[2:5])
    main(int(sys.argv[1]), limit, deadline, grace, sys.argv[5], float(sys.argv[6]), *sys.argv[7:])
