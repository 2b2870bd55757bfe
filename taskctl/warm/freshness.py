"""Notices that the code or the configuration has changed since the helper loaded it."""

import ctypes
import io
import math
import os
import site
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import taskctl

Stamp = tuple[int, int, int] | None
# The kernel does not hear of an edit that another host makes on a shared disk.
_LOOK_SECONDS = 1
# inotify's modify, attrib, move, create and delete events.
_ANY_CHANGE = 0xFC6


class Snapshot:
    """Take it before loading anything, so that an edit made during the loading counts as a change."""

    def __init__(self) -> None:
        self._folders, self._sources = _walk_package()
        self.watch = _watch(self._folders)
        self._looked_at = -math.inf
        # Installing or removing any package changes the folder that holds it.
        self._others = _stamps([sys.executable, *site.getsitepackages(), site.getusersitepackages()])

    def add(self, path: Path) -> None:
        self._others |= _stamps([str(path)])

    def is_current(self) -> bool:
        """Looking at every source takes a tenth of a call, so that waits for the kernel's word, or a second."""
        if not self.watch or self.watch.read() or time.monotonic() - self._looked_at > _LOOK_SECONDS:
            self._looked_at = time.monotonic() if self._sources_are_current() else -math.inf
        return self._looked_at > -math.inf and _unchanged(self._others)

    def _sources_are_current(self) -> bool:
        if not _unchanged(self._folders):
            # A new module, or only a new __pycache__ or an editor's swap file.
            self._folders, sources = _walk_package()
            if sources != self._sources:
                return False
        return _unchanged(self._sources)


def _watch(folders: Iterable[str]) -> io.FileIO | None:
    """Has something to read once anything in those folders has changed. None if the kernel has no watches left."""
    libc = ctypes.CDLL(None)
    if (descriptor := libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
        return None
    watch = io.FileIO(descriptor)
    if all(libc.inotify_add_watch(descriptor, os.fsencode(folder), _ANY_CHANGE) >= 0 for folder in folders):
        return watch
    watch.close()
    return None


def _walk_package() -> tuple[dict[str, Stamp], dict[str, Stamp]]:
    folders: dict[str, Stamp] = {}
    sources: dict[str, Stamp] = {}
    for folder, inner, files in os.walk(taskctl.__path__[0]):
        inner[:] = [name for name in inner if name != "__pycache__"]
        folders |= _stamps([folder])
        sources |= _stamps([os.path.join(folder, name) for name in files if name.endswith(".py")])
    return folders, sources


def _stamps(paths: list[str]) -> dict[str, Stamp]:
    return {path: _stamp(path) for path in paths}


def _unchanged(stamps: dict[str, Stamp]) -> bool:
    return list(map(_stamp, stamps)) == list(stamps.values())


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    # Unlike the modification time, no program can set this one back.
    return status.st_ino, status.st_size, status.st_ctime_ns
