"""What a benchmark module is given, and the rows that it gives back."""

import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from benchmarks.boards import SIZES, fill
from tests.harness import Fleet
from tests.postgres import PostgresServer, find_binaries

ENGINES = ("sqlite", "postgresql")
_LINE = "| {:<46} | {:<18} | {:>13} | {:<30} | {:>6} |"
HEADING = _LINE.format("Work", "Board", "taskctl", "Peer or target", "Ratio") + "\n|-|-|-:|-|-:|"


@dataclass(frozen=True)
class Row:
    """`Row("create", "10k sqlite", 9.1, "ms", "Taskwarrior", 28.0)`. More is better only in a unit such as `/s`."""

    work: str
    board: str
    ours: float
    unit: str
    # A peer's name, or "target".
    against: str = ""
    theirs: float | None = None

    def __str__(self) -> str:
        theirs = ratio = ""
        if self.theirs is not None:
            theirs = f"{self.against} {self._figure(self.theirs)}"
            if self.ours and self.theirs:
                ratio = f"{self.ours / self.theirs if self.unit.endswith('/s') else self.theirs / self.ours:.2f}"
        return _LINE.format(self.work, self.board, self._figure(self.ours), theirs, ratio)

    def _figure(self, value: float) -> str:
        decimals = 0 if value >= 100 or isinstance(value, int) else 1 if value >= 1 else 2
        return f"{value:,.{decimals}f} {self.unit}".rstrip()


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def median_ms(work: Callable[[], object], runs: int = 20, warm_ups: int = 2) -> float:
    return statistics.median([milliseconds(work) for _ in range(warm_ups + runs)][warm_ups:])


def process(*command: object, env: dict[str, str] | None = None) -> Callable[[], object]:
    """A whole process to time. It must succeed, and its output is read as a script would read it."""
    argv = list(map(str, command))
    return lambda: subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)


class Bench(ExitStack):
    """Hands out boards. Each size is generated once for each engine, and copied for each use."""

    def __init__(self, engines: Iterable[str] = ENGINES, sizes: Iterable[str] = SIZES) -> None:
        super().__init__()
        self.engines = [engine for engine in engines if engine == "sqlite" or find_binaries()]
        self.sizes = list(sizes)
        self._originals: dict[tuple[str, str], Fleet] = {}
        self._numbers = itertools.count()

    def __enter__(self) -> Self:
        for name in [name for name in os.environ if name.startswith(("TASKCTL_", "OPENCLAW_"))]:
            del os.environ[name]
        # A benchmark that wants the helper asks for it, and stops it afterwards.
        os.environ["TASKCTL_WARM"] = "0"
        # /tmp is often held in memory, where a sync costs nothing.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="taskctl-bench-", dir="/var/tmp")))
        return self

    @cached_property
    def postgres(self) -> PostgresServer:
        return self.enter_context(PostgresServer(durable=True, parent=self.folder.parent))

    @cached_property
    def python_start_ms(self) -> float:
        return median_ms(process(sys.executable, "-c", "pass"))

    def scratch(self) -> Path:
        """A new folder, removed when the run ends."""
        return Path(tempfile.mkdtemp(dir=self.folder))

    def boards(self, *sizes: str) -> Iterator[tuple[str, Fleet]]:
        """`for label, fleet in bench.boards("100", "fleet")`: each of those that this run covers, on each engine."""
        for size, engine in itertools.product(sizes or SIZES, self.engines):
            if size in self.sizes:
                with self.board(engine, size) as fleet:
                    yield f"{size} {engine}", fleet

    @contextmanager
    def board(self, engine: str, size: str = "empty") -> Iterator[Fleet]:
        """A copy to change freely, on the real clock. Its default transport does nothing."""
        original, home, name = self._original(engine, size), self.scratch(), f"copy{next(self._numbers)}"
        if engine == "sqlite":
            shutil.copy(original.home / "taskctl.db", home)
        fleet = Fleet(home, original.url and self.postgres.create_database(name, size), now=None)
        fleet.configure('[transports.default]\ncommand = ["true"]\n')
        # Otherwise the first timed commit would pay for writing the copy out.
        os.sync()
        pool = fleet.board().engine.pool
        try:
            yield fleet
        finally:
            pool.dispose()
            shutil.rmtree(home)
            if fleet.url:
                self.postgres.drop_database(name)

    def _original(self, engine: str, size: str) -> Fleet:
        if (engine, size) not in self._originals:
            url = self.postgres.create_database(size) if engine == "postgresql" else None
            self._originals[engine, size] = fleet = Fleet(self.scratch(), url, now=None)
            fill(fleet, SIZES[size])
            fleet.board().engine.pool.dispose()
            if url:
                # What autovacuum would have done by the time that a real board grew this large.
                self.postgres.execute("VACUUM ANALYZE", size)
        return self._originals[engine, size]
