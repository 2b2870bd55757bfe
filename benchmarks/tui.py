"""The installed `taskctl tui` on a pseudo-terminal: first paint, keys, other processes' changes, and idling."""

import fcntl
import os
import pty
import select
import statistics
import struct
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import Bench, Row, milliseconds
from tests.harness import Fleet

_COLUMNS, _LINES = 200, 60
_IDLE_SECONDS = 21


class _Terminal:
    def __init__(self, descriptor: int, process_id: int) -> None:
        self._descriptor, self._process_id = descriptor, process_id

    def _read(self, seconds: float) -> bytes:
        return os.read(self._descriptor, 1 << 16) if select.select([self._descriptor], [], [], seconds)[0] else b""

    def wait_for(self, text: str) -> None:
        shown, give_up_at = b"", time.monotonic() + 30
        while text.encode() not in shown:
            if time.monotonic() > give_up_at:
                raise TimeoutError(f"{text!r} was never drawn")
            shown = shown[-200:] + self._read(1)

    def rest(self, seconds: float = 0.3) -> None:
        while self._read(seconds):
            pass

    def key_ms(self, key: str, text: str) -> float:
        """From the key to the text that it brings."""
        self.rest()
        os.write(self._descriptor, key.encode())
        return milliseconds(lambda: self.wait_for(text))

    def idle_percent(self) -> float:
        """Long enough to include one periodic reload."""
        self.rest(1)
        before, until = self._cpu_seconds(), time.monotonic() + _IDLE_SECONDS
        while (left := until - time.monotonic()) > 0:
            self._read(left)
        return 100 * (self._cpu_seconds() - before) / _IDLE_SECONDS

    def _cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self._process_id}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def _opened(fleet: Fleet) -> Iterator[_Terminal]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", _LINES, _COLUMNS, 0, 0))
    variables = {"TERM": "xterm-256color", "COLUMNS": str(_COLUMNS), "LINES": str(_LINES)}
    with fleet.spawn("tui", variables=variables, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            yield _Terminal(ours, process.pid)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def _first_paint_ms(fleet: Fleet) -> float:
    """Until the overview has its counts, and not only its frame."""
    started = time.perf_counter()
    with _opened(fleet) as terminal:
        terminal.wait_for("▇")
        return (time.perf_counter() - started) * 1000


def _change_ms(fleet: Fleet, terminal: _Terminal, number: int) -> float:
    terminal.rest(0.3 + number / 100)
    fleet.task(f"Newcomer{number}", priority="urgent", deadline=f"2000-01-{28 - number}")
    return milliseconds(lambda: terminal.wait_for(f"Newcomer{number}"))


def measure(bench: Bench) -> Iterator[Row]:
    median = statistics.median
    for label, fleet in bench.boards("100", "fleet"):
        fleet.cycle()
        yield Row("first paint", label, median(_first_paint_ms(fleet) for _ in range(5)), "ms", "target", 1500)
        with _opened(fleet) as terminal:
            terminal.wait_for("▇")
            yield Row("CPU when idle", label, terminal.idle_percent(), "%", "target", 2)
            yield Row("first opening of the table", label, terminal.key_ms("3", "1 of "), "ms", "target", 50)
            steps = [terminal.key_ms("j", "▌") for _ in range(20)]
            yield Row("key: next row", label, median(steps), "ms", "target", 50)
            changes = [_change_ms(fleet, terminal, number) for number in range(10)]
            yield Row("another process's change, in the table", label, median(changes), "ms", "target", 500)
            ends = [terminal.key_ms(key, "normal" if key == "G" else "Newcomer") for key in "GgGgGg"]
            yield Row("key: last row, fetched and drawn", label, median(ends[::2]), "ms", "target", 50)
            yield Row("first opening of the board", label, terminal.key_ms("2", "Newcomer"), "ms", "target", 50)
            steps = [terminal.key_ms("j", "▌") for _ in range(20)]
            yield Row("key: next card", label, median(steps), "ms", "target", 50)
            terminal.key_ms("g", "Newcomer")
            tabs = [terminal.key_ms(key, "Newcomer") for key in "3232323232"]
            yield Row("key: another tab", label, median(tabs[::2]), "ms", "target", 50)
            yield Row("key: the form for a new task", label, terminal.key_ms("n", "to be done"), "ms", "target", 50)
            typing = [terminal.key_ms("Q", "Q") for _ in range(10)]
            yield Row("key: a letter in a form", label, median(typing), "ms", "target", 50)
