"""Notices that the code or the configuration has changed since the helper loaded it."""

import os
import site
import sys
from pathlib import Path

import taskctl

Stamp = tuple[int, int, int] | None


class Snapshot:
    """Take it before loading anything, so that an edit made during the loading counts as a change."""

    def __init__(self) -> None:
        self._folders, self._sources = _walk_package()
        # Installing or removing any package changes the folder that holds it.
        self._others = _stamps([sys.executable, *site.getsitepackages(), site.getusersitepackages()])

    def add(self, path: Path) -> None:
        self._others |= _stamps([str(path)])

    def is_current(self) -> bool:
        if not _unchanged(self._folders):
            # A new module, or only a new __pycache__ or an editor's swap file.
            self._folders, sources = _walk_package()
            if sources != self._sources:
                return False
        return _unchanged(self._sources) and _unchanged(self._others)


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
