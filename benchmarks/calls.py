"""Whole `taskctl` processes, beside Taskwarrior and Hermes where they are installed."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from benchmarks.boards import SIZES, agent_name, texts
from benchmarks.harness import Bench, Row, median_ms, milliseconds, process
from tests.harness import TASKCTL, Fleet, eventually
from tests.serving import serving, token_for

Work = Callable[[], object]

SHELLS, WRITES_EACH = 32, 200
_AGENT = agent_name(7)


def measure(bench: Bench) -> Iterator[Row]:
    taskwarrior = _taskwarrior(bench) if shutil.which("task") else {}
    for label, fleet in bench.boards("100", "10k", "fleet", "10xfleet"):
        size = SIZES[label.split()[0]]
        with warm_helper(fleet) as environment:
            ours = _calls(environment, open_task=size.done + size.open - 50)
            peer = taskwarrior if size.open == SIZES["10k"].open else {}
            times = _in_turn(ours | {f"peer {name}": work for name, work in peer.items()})
            for name in ("create", "get", "list"):
                yield Row(name, label, times[name], "ms", "Taskwarrior", times.get(f"peer {name}"))
            for name in ("status", "heartbeat"):
                yield Row(name, label, times[name], "ms", "create", times["create"])
            if size == SIZES["10k"]:
                yield from _hermes(bench, label, times)
                for name in ("help", "completion"):
                    yield Row(name, label, times[name], "ms")
                yield from _remote(fleet, label, environment, size.done + size.open - 50)
                yield from _parallel_shells(fleet, label, environment)
                yield from _memory(fleet, label)
                yield from _cold(fleet, label)


def _in_turn(works: dict[str, Work], rounds: int = 30) -> dict[str, float]:
    """Medians. Taking turns puts every command through the same noise."""
    rounds_timed = [{name: milliseconds(work) for name, work in works.items()} for _ in range(rounds + 1)][1:]
    return {name: statistics.median(times[name] for times in rounds_timed) for name in works}


def _status(fleet: Fleet, **variables: str) -> dict:
    return json.loads(fleet.run("warm", "status", **variables).stdout)


@contextmanager
def warm_helper(fleet: Fleet, **variables: str) -> Iterator[dict[str, str]]:
    environment = fleet.environment(TASKCTL_WARM="1", **variables)
    process(TASKCTL, "whoami", env=environment)()
    try:
        eventually(lambda: _status(fleet, **variables)["running"])
        yield environment
    finally:
        fleet.run("warm", "stop", **variables)


def _calls(environment: dict[str, str], open_task: int) -> dict[str, Work]:
    def taskctl(*arguments: object, **variables: str) -> Work:
        return process(TASKCTL, *arguments, env=environment | variables)

    # Each run is a real change of status.
    moves = [taskctl("task", "status", open_task, status) for status in ("in_progress", "todo")]

    def move() -> None:
        moves[0]()
        moves.reverse()

    return {
        "create": taskctl("task", "create", "Fix login", "--priority", "high", "--assign", agent_name(1)),
        "get": taskctl("task", "get", open_task),
        "list": taskctl("task", "list", "--assignee", _AGENT, "--status", "open", "--all"),
        "status": move,
        "heartbeat": taskctl("agent", "heartbeat", "--as", _AGENT),
        "help": taskctl("task", "create", "--help"),
        "completion": taskctl(_TASKCTL_COMPLETE="complete_bash", COMP_WORDS="taskctl task g", COMP_CWORD="2"),
    }


def _remote(fleet: Fleet, label: str, local: dict[str, str], open_task: int) -> Iterator[Row]:
    """The target is at most 1.3 times a local call, which is a ratio of 0.77."""
    names, token = ("create", "get", "list"), token_for(fleet, "human")
    with serving(fleet) as server, warm_helper(fleet, **server.variables(token)) as remote:
        ways = {"local": _calls(local, open_task), "remote": _calls(remote, open_task)}
        times = _in_turn({f"{way} {name}": calls[name] for way, calls in ways.items() for name in names})
    for name in names:
        yield Row(f"{name}, through a server", label, times[f"remote {name}"], "ms", "local", times[f"local {name}"])


def _taskwarrior(bench: Bench) -> dict[str, Work]:
    """The 10k board, with an agent as a project. Hooks, colour and prompts are off."""
    folder, size = bench.scratch(), SIZES["10k"]
    settings = f"data.location={folder}\nconfirmation=off\nverbose=nothing\nhooks=off\ncolor=off\n"
    (folder / "rc").write_text(f"{settings}uda.details.type=string\n")
    rows = [
        {"uuid": str(uuid4()), "description": title, "details": details, "project": agent_name(index % size.agents)}
        for index, (title, details) in enumerate(texts(size.open))
    ]
    (folder / "tasks.json").write_text(json.dumps(rows))
    environment = {name: value for name, value in os.environ.items() if name != "TASKDATA"}
    environment["TASKRC"] = str(folder / "rc")
    process("task", "import", folder / "tasks.json", env=environment)()
    return {
        "create": process("task", "add", "Fix login", "priority:H", f"project:{agent_name(1)}", env=environment),
        "get": process("task", size.open - 50, "export", env=environment),
        "list": process("task", f"project.is:{_AGENT}", "status:pending", "export", env=environment),
    }


def _hermes(bench: Bench, label: str, ours: dict[str, float]) -> Iterator[Row]:
    """On a board of one task, which can only favour it: nearly all of its time is Python's imports."""
    if not shutil.which("hermes"):
        return
    environment = os.environ | {"HERMES_HOME": str(bench.scratch())}
    create = ["hermes", "kanban", "create", "Fix login", "--assignee", _AGENT, "--json"]
    task_id = json.loads(subprocess.check_output(create, env=environment))["id"]
    for name, command in {
        "get": ["hermes", "kanban", "show", task_id, "--json"],
        "list": ["hermes", "kanban", "list", "--assignee", _AGENT, "--json"],
        "create": create,
    }.items():
        yield Row(name, label, ours[name], "ms", "Hermes", median_ms(process(*command, env=environment), runs=5))


def _parallel_shells(fleet: Fleet, label: str, environment: dict[str, str]) -> Iterator[Row]:
    script = f'for n in $(seq {WRITES_EACH}); do "$0" task create "$1 $n" --category burst >/dev/null || echo; done'
    failures = []

    def burst() -> None:
        commands = [["sh", "-c", script, TASKCTL, f"shell {number}"] for number in range(SHELLS)]
        shells = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for command in commands]
        failures.extend(len(shell.communicate()[0]) for shell in shells)

    served_before = _status(fleet)["calls"]
    seconds, writes = milliseconds(burst) / 1000, SHELLS * WRITES_EACH
    titles = [task["title"] for task in fleet.items("task_query", action="list", category="burst", fields=["title"])]
    work = f"{SHELLS} shells, {WRITES_EACH} writes each"
    yield Row(work, label, writes / seconds, "/s")
    yield Row(f"{work}: ran cold", label, writes - _status(fleet)["calls"] + served_before, "")
    yield Row(f"{work}: errors", label, sum(failures), "", "target", 0)
    yield Row(f"{work}: lost or doubled", label, writes + len(titles) - 2 * len(set(titles)), "", "target", 0)


def _memory(fleet: Fleet, label: str) -> Iterator[Row]:
    if not Path("/proc/self/smaps_rollup").exists():
        return
    pid = _status(fleet)["pid"]
    workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    yield Row("helper: largest process", label, max(_megabytes(one, "Rss") for one in workers), "MB", "target", 120)
    yield Row("helper: all processes", label, sum(_megabytes(one, "Pss") for one in [pid, *workers]), "MB")


def _megabytes(pid: object, measure: str) -> float:
    words = Path(f"/proc/{pid}/smaps_rollup").read_text().split()
    return int(words[words.index(f"{measure}:") + 1]) / 1024


def _cold(fleet: Fleet, label: str) -> Iterator[Row]:
    ours = _calls(fleet.environment(TASKCTL_WARM="0"), open_task=1)
    works = {name: ours[name] for name in ("create", "get", "list")}
    times = _in_turn(works | {"import": process(sys.executable, "-c", "import typer, sqlmodel")}, rounds=7)
    for name in works:
        yield Row(f"{name}, with no helper", label, times[name], "ms", "import typer, sqlmodel", times["import"])
