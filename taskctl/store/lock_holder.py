"""Naming the process that holds the board's write lock."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from taskctl.errors import Unavailable


@dataclass(frozen=True)
class Holder:
    name: str = "another process"
    pid: int | None = None
    # Differs from one transaction to the next.
    turn: object = None
    is_stopped: bool = False


class Locked(Unavailable):
    """The message stays the same for as long as the cause does, so that it is logged and told once."""

    def __init__(self, holder: Holder) -> None:
        self.holder = holder
        if holder.is_stopped:
            state, hint = "is stopped", f"Let it go on with `kill -CONT {holder.pid}`, or end it."
        else:
            state, hint = "has not let go", "Wait for it to finish, or end it."
        super().__init__(f"The board's write lock is held by {holder.name}, which {state}", hint)


def command_name(argv: Sequence[str]) -> str:
    """`taskctl scheduler run`, or another program's name. Later arguments are left out, as they may hold secrets."""
    names = [os.path.basename(word) for word in argv]
    if "taskctl.warm.helper" in names:
        return "taskctl's warm helper"
    if "taskctl" not in names:
        return names[0].partition(" ")[0]
    words = argv[names.index("taskctl") + 1 :][:2]
    return " ".join(["taskctl", *itertools.takewhile(re.compile("[a-z][a-z-]{0,19}").fullmatch, words)])


def file_lock_holders(path: Path, kind: str, byte_range: range, turn: object = None) -> Iterator[Holder]:
    """Those with a READ or WRITE lock on any of those bytes. Only Linux tells, and only within one container."""
    with suppress(OSError):
        pattern = rf"^\d+: POSIX +\w+ +{kind} +(\d+) \w+:\w+:{path.stat().st_ino} (\d+) (\d+)$"
        for pid, first, last in re.findall(pattern, Path("/proc/locks").read_text(), re.MULTILINE):
            if int(first) <= byte_range[-1] and byte_range[0] <= int(last):
                process = Path("/proc", pid)
                name = command_name((process / "cmdline").read_text(errors="replace").split("\0"))
                is_stopped = (process / "stat").read_bytes().rpartition(b") ")[2].startswith((b"T", b"t"))
                yield Holder(f"{name} (pid {pid})", int(pid), turn, is_stopped)
