"""Output that never makes its producer wait, so that a stalled reader keeps no snapshot of the board open."""

import os
import threading
from collections.abc import Callable
from tempfile import SpooledTemporaryFile
from typing import Self

from taskctl.errors import Unavailable

_IN_MEMORY_BYTES = 8 << 20
_CHUNK_BYTES = 1 << 20


class Backlog:
    """A thread passes on what is put. What the reader has not yet taken waits in memory, and then in a private file."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self._waiting = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._passed_on = 0
        self._changed = threading.Condition()
        self._is_complete = False
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._drain, name="backlog", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Waits for the reader, unless the process has been interrupted."""
        with self._changed:
            self._is_complete = True
            self._changed.notify()
        if kind is None or issubclass(kind, Exception):
            self._thread.join()
            self._waiting.close()
        if self._failure and kind is None:
            raise self._failure

    def put(self, data: bytes) -> None:
        with self._changed:
            if self._failure:
                raise self._failure
            try:
                self._waiting.seek(0, os.SEEK_END)
                self._waiting.write(data)
                self._waiting.flush()
            except OSError as error:
                raise Unavailable(
                    f"The output is incomplete: its reader is behind, and the rest cannot be kept: {error.strerror}",
                    "Set TMPDIR to a folder with room for it.",
                ) from None
            self._changed.notify()

    def _drain(self) -> None:
        try:
            while data := self._take():
                self._write(data)
        except Exception as error:
            self._failure = error

    def _take(self) -> bytes:
        with self._changed:
            while True:
                self._waiting.seek(self._passed_on)
                if (data := self._waiting.read(_CHUNK_BYTES)) or self._is_complete:
                    self._passed_on += len(data)
                    return data
                self._passed_on = 0
                self._waiting.truncate(0)
                self._changed.wait()
