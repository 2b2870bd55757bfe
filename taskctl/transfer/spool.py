"""A private copy of a source. It is read in full before the board is locked, so no writer waits on a pipe."""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from taskctl.errors import Invalid, NotFound, Unavailable
from taskctl.formats.documents import STDIN
from taskctl.programs.own_process import callers_file, require_own_process

# Told the stage, the bytes read so far, and how many there are.
Progress = Callable[[str, int, int], None]


def no_progress(stage: str, done: int, total: int) -> None:
    pass


class Spool:
    def __init__(self, name: str, file: IO[bytes], progress: Progress) -> None:
        self.name = name
        self.file = file
        self.progress = progress

    def read(self, stage: str) -> io.BufferedReader:
        """From the start."""
        self.file.flush()
        return io.BufferedReader(_Watched(self, stage), 1 << 18)

    @contextmanager
    def text(self, stage: str, encoding: str = "utf-8-sig", advice: str = "Save it as UTF-8.") -> Iterator[IO[str]]:
        try:
            yield io.TextIOWrapper(self.read(stage), encoding, newline="")
        except UnicodeError:
            raise Invalid(f"{self.name} is not {encoding.removesuffix('-sig').upper()} text", advice) from None


class _Watched(io.RawIOBase):
    def __init__(self, spool: Spool, stage: str) -> None:
        self.spool, self.stage, self.position = spool, stage, 0
        self.size = os.fstat(spool.file.fileno()).st_size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = os.pread(self.spool.file.fileno(), len(buffer), self.position)
        buffer[: len(data)] = data
        self.position += len(data)
        self.spool.progress(self.stage, self.position, self.size)
        return len(data)


@contextmanager
def empty_spool(name: str, progress: Progress) -> Iterator[Spool]:
    try:
        with tempfile.TemporaryFile() as file:
            yield Spool(name, file, progress)
    except OSError as error:
        raise Unavailable(
            f"Cannot keep a working copy of {name}: {error.strerror}", "Set TMPDIR to a folder with room for it."
        ) from None


@contextmanager
def spooled(path: str, progress: Progress = no_progress) -> Iterator[Spool]:
    """A file, or stdin for `-`."""
    with empty_spool("stdin" if path == STDIN else path, progress) as spool:
        if path == STDIN:
            require_own_process()
            shutil.copyfileobj(sys.stdin.buffer, spool.file)
        elif (data := callers_file(os.path.expanduser(path))) is not None:
            spool.file.write(data)
        else:
            with _open(path) as source:
                shutil.copyfileobj(source, spool.file)
        if not spool.file.tell():
            raise Invalid(f"{spool.name} is empty", "Check that the command which wrote it succeeded.")
        yield spool


def _open(path: str) -> IO[bytes]:
    try:
        return open(os.path.expanduser(path), "rb")
    except FileNotFoundError:
        raise NotFound(f"There is no file {path}") from None
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}") from None
