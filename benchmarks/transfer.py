"""Imports, export, restore and `task graph`, each timed as a whole process."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from uuid import UUID

from benchmarks.boards import agent_name, texts
from benchmarks.harness import Bench, Row
from tests.harness import TASKCTL, Fleet
from tests.warm_harness import Warm

_TASKS = {"100": 100, "10k": 10_000, "fleet": 100_000}
_TARGET_SECONDS = {100_000: 10.0}


def measure(bench: Bench) -> Iterator[Row]:
    folder = bench.scratch()
    for count in (count for size, count in _TASKS.items() if size in bench.sizes):
        for source, write in _WRITERS.items():
            write(folder / source, count)
        peer = _taskwarrior_seconds(bench, folder / "taskwarrior") if count == 10_000 else None
        for engine in bench.engines:
            label = f"{count:,} {engine}"
            for source in _WRITERS:
                with bench.board(engine) as fleet:
                    seconds, memory = _run(fleet, folder / "report", "import", source, folder / source)
                    assert json.loads((folder / "report").read_text())["imported"]["tasks"] == count
                    against = ("Taskwarrior", peer) if peer and source == "taskwarrior" else None
                    yield Row(
                        f"import {source}", label, seconds, "s", *against or ("target", _TARGET_SECONDS.get(count))
                    )
                    if against:
                        yield Row(f"import {source}, warm", label, _warm_seconds(bench, engine, folder), "s", *against)
                    if source == "beads":
                        yield Row("import beads: peak memory", label, memory, "MB")
                        yield from _moving_out(bench, fleet, engine, label, folder)
    if "10k" in bench.sizes:
        yield from _memory_against_text(bench, folder)


def _warm_seconds(bench: Bench, engine: str, folder: Path) -> float:
    """After any earlier call, which leaves the helper running."""
    with bench.board(engine) as fleet, Warm(fleet) as warm:
        fleet.call("task_summary")
        warm.start()
        started = time.perf_counter()
        warm.json("import", "taskwarrior", folder / "taskwarrior")
        return time.perf_counter() - started


def _moving_out(bench: Bench, fleet: Fleet, engine: str, label: str, folder: Path) -> Iterator[Row]:
    scrap = folder / "report"
    yield Row("import beads, repeated", label, _run(fleet, scrap, "import", "beads", folder / "beads")[0], "s")
    yield Row("task graph --tree --all", label, _run(fleet, scrap, "task", "graph", "--tree", "--all")[0], "s")
    yield Row("export", label, _run(fleet, folder / "export", "export")[0], "s")
    with bench.board(engine) as empty:
        yield Row("import board", label, _run(empty, scrap, "import", "board", folder / "export")[0], "s")


def _memory_against_text(bench: Bench, folder: Path) -> Iterator[Row]:
    for repeats in (10, 100):
        _write_beads(folder / "long", 5000, repeats)
        with bench.board(bench.engines[0]) as fleet:
            memory = _run(fleet, folder / "report", "import", "beads", folder / "long")[1]
        megabytes = (folder / "long").stat().st_size / 1e6
        yield Row(f"import beads, {megabytes:.0f} MB file: peak memory", f"5,000 {bench.engines[0]}", memory, "MB")


# A child inherits its parent's peak memory, so the parent must be small.
_MEASURED = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "wb"), check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def _run(fleet: Fleet, output: Path, *arguments: object) -> tuple[float, float]:
    """Its seconds, and its peak memory in MB."""
    command = [sys.executable, "-c", _MEASURED, output, TASKCTL, *map(str, arguments)]
    seconds, memory = map(float, subprocess.check_output(command, env=fleet.environment()).split())
    return seconds, memory


def _taskwarrior_seconds(bench: Bench, path: Path) -> float | None:
    if not shutil.which("task"):
        return None
    variables = os.environ | {"TASKRC": os.devnull, "TASKDATA": str(bench.scratch())}
    started = time.perf_counter()
    subprocess.run(["task", "import", path], env=variables, capture_output=True, check=True)
    return time.perf_counter() - started


def _samples(count: int) -> Iterator[tuple[int, str, str, str, bool]]:
    """Each has its own time, and nine in ten are closed. Every fifth waits for the one before it."""
    for number, (title, description) in enumerate(texts(count), 1):
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_700_000_000 + 61 * number))
        yield number, title, description, moment, number <= count * 0.9


def _write_beads(path: Path, count: int, repeats: int = 1) -> None:
    with path.open("w") as file:
        for number, title, description, moment, closed in _samples(count):
            issue = {"id": f"bd-{number}", "title": title, "description": description * repeats, "priority": 2}
            issue |= {"status": "closed" if closed else "open", "issue_type": "task", "labels": ["backend"]}
            issue |= {"assignee": agent_name(number % 100), "created_at": moment, "updated_at": moment}
            if number % 5 == 0:
                issue["dependencies"] = [{"depends_on_id": f"bd-{number - 1}", "type": "blocks"}]
            print(json.dumps(issue), file=file)


def _write_taskwarrior(path: Path, count: int) -> None:
    with path.open("w") as file:
        for number, title, description, moment, closed in _samples(count):
            stamp = moment.replace("-", "").replace(":", "")
            task = {"uuid": str(UUID(int=number)), "description": f"{title} {description}", "tags": ["backend"]}
            task |= {"entry": stamp, "modified": stamp, "status": "completed" if closed else "pending"}
            task |= {"end": stamp} if closed else {}
            task |= {"depends": [str(UUID(int=number - 1))]} if number % 5 == 0 else {}
            print(json.dumps(task), file=file)


def _write_csv(path: Path, count: int) -> None:
    with path.open("w", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["ID", "Title", "Description", "Status", "Assignee", "Created", "Tags", "Depends on"])
        for number, title, description, moment, closed in _samples(count):
            status, after = "Done" if closed else "Open", number - 1 if number % 5 == 0 else ""
            sheet.writerow([number, title, description, status, agent_name(number % 100), moment, "backend", after])


_WRITERS: dict[str, Callable[[Path, int], None]] = {
    "beads": _write_beads,
    "taskwarrior": _write_taskwarrior,
    "csv": _write_csv,
}
