"""The logs of 64 programs that each print 100 lines a second, and one very long log."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.harness import Bench, Row, milliseconds
from tests.harness import Fleet, eventually

_PROGRAMS, _SECONDS = 64, 8
# Each line opens with the time at which it was printed. Python would cost more than the worker does.
_TALKER = ["perl", "-MTime::HiRes=time,sleep", "-e", '$| = 1; print time, " ", "x" x 60, "\\n" while sleep 0.01']


def measure(bench: Bench) -> Iterator[Row]:
    for label, fleet in bench.boards("empty"):
        # Their own cost to the machine is on both sides of the comparison.
        with _running(fleet, ["sh", "-c", 'exec "$@" > /dev/null', "-", *_TALKER]):
            without_logs = _other_calls(fleet)
        with _running(fleet, _TALKER) as task:
            delay, with_logs = _delay(fleet, task), _other_calls(fleet)
        yield Row(f"a line of {_PROGRAMS} programs to its follower, worst", label, delay, "ms", "target", 1000)
        yield Row("create and get meanwhile, mean", label, with_logs, "ms", "1.2 x no logs", 1.2 * without_logs)
    for label, fleet in bench.boards("empty"):
        for mebibytes in (10, 200):
            task = fleet.task()
            yield Row(f"a run that prints {mebibytes} MiB", label, _flood(fleet, mebibytes), "ms")
        yield Row("`task logs` of 10 MiB", label, milliseconds(partial(fleet.run, "task", "logs", task)), "ms")


@contextmanager
def _running(fleet: Fleet, program: list[str]) -> Iterator[int]:
    """It gives one of their tasks. The time limit ends them even if this process is killed."""
    tasks = [fleet.task() for _ in range(_PROGRAMS)]
    flags = ["--as", "talker", "--concurrency", _PROGRAMS, "--time-limit", "90s", "--drain"]
    with fleet.spawn("work", *flags, "--", *program, stdout=subprocess.DEVNULL) as worker:
        try:
            eventually(lambda: len(fleet.items("run_query", live=True)) == _PROGRAMS)
            time.sleep(2)
            yield tasks[-1]
        finally:
            worker.terminate()
    for task in tasks:
        fleet.status(task, "cancelled")


def _other_calls(fleet: Fleet) -> float:
    session, times, until = fleet.session(), [], time.monotonic() + _SECONDS

    def create_and_get() -> None:
        task = session.call("task_create", {"title": "Another", "triage": True})
        session.call("task_query", {"action": "get", "id": task["id"]})

    while time.monotonic() < until:
        times.append(milliseconds(create_and_get))
        time.sleep(0.02)
    return statistics.mean(times)


def _delay(fleet: Fleet, task: int) -> float:
    with fleet.spawn("task", "logs", task, "--follow") as follower:
        follower.stdout.readline()
        started, delays = time.time(), []
        while time.time() < started + _SECONDS:
            if (printed := float(follower.stdout.readline().split()[0])) > started:
                delays.append(time.time() - printed)
        follower.terminate()
    return 1000 * max(delays)


def _flood(fleet: Fleet, mebibytes: int) -> float:
    command = ["sh", "-c", f"yes {'x' * 79} | head -c {mebibytes}M"]
    flags = ["--as", "flood", "--drain", "--done-on-exit"]
    return milliseconds(lambda: fleet.run("work", *flags, "--", *command).check_returncode())
