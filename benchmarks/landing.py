"""A task's worktree and landing against the bare Git commands, and how often landing runs the check."""

import os
import statistics
from collections.abc import Iterator
from itertools import count

from benchmarks.harness import Bench, Row, milliseconds
from tests.shop import NO_SETTINGS, Shop, git, write

_FILES, _ROUNDS, _WAITING = 5000, 7, 16


def measure(bench: Bench) -> Iterator[Row]:
    os.environ |= NO_SETTINGS
    for engine in bench.engines:
        with bench.board(engine) as fleet:
            files = {f"part{n // 50}/file{n}.py": f"# File {n}\n" + "value = 1\n" * 200 for n in range(_FILES)}
            yield _one_task(Shop(fleet, files, check=None), engine)
    with bench.board(bench.engines[0]) as fleet:
        shop = Shop(fleet)
        yield Row(f"checks to land {_WAITING} tasks", "", _checks_to_land(shop, None), "runs", "target", 3)
        worst = max(_checks_to_land(shop, bad) for bad in range(_WAITING))
        yield Row("the same with one bad, at its worst place", "", worst, "runs", "target", 9)


def _one_task(shop: Shop, engine: str) -> Row:
    """The bare side merges in a checkout that it keeps, which is the least that Git can do."""
    numbers, merging, folder = count(), shop.fleet.home / "merging", shop.fleet.home / "bare"
    shop.git("gc", "--quiet")
    shop.git("worktree", "add", "--quiet", "-b", "bare", merging)

    def bare() -> None:
        shop.git("worktree", "add", "--quiet", "-b", "task", folder, "bare")
        write(folder, {"part0/file0.py": str(next(numbers))})
        git(folder, "add", "--all")
        git(folder, "commit", "--quiet", "--message", "Work")
        git(merging, "merge", "--quiet", "--no-ff", "--no-edit", "task")
        shop.git("worktree", "remove", folder)
        shop.git("branch", "--delete", "--force", "task")

    def ours() -> None:
        task_id = shop.finish({"part0/file0.py": str(next(numbers))})
        assert shop.land().landed == [task_id]

    pairs = [(milliseconds(ours), milliseconds(bare)) for _ in range(_ROUNDS + 1)][1:]
    ours_ms, bare_ms = map(statistics.median, zip(*pairs, strict=True))
    return Row(f"worktree and landing, {_FILES:,} files", engine, ours_ms, "ms", "1.5 x bare Git", 1.5 * bare_ms)


def _checks_to_land(shop: Shop, bad: int | None) -> int:
    shop.configure(check=None)
    for number in range(_WAITING):
        shop.finish({f"round{bad}/file{number}": "BROKEN" if number == bad else "Good"})
    shop.configure()
    done = shop.land()
    assert (len(done.landed), len(done.returned)) == ((_WAITING, 0) if bad is None else (_WAITING - 1, 1))
    return len(shop.checks_run())
