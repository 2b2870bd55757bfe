"""A log on its way to the board, in chunks."""

import threading
from collections import deque
from itertools import chain
from typing import Annotated

from pydantic import Field

from taskctl.formats.inputs import Input, optional, required
from taskctl.formats.values import Text

# A longer log keeps its start and its end, half of this each.
KEPT_BYTES = 10 * 1024 * 1024
# How often a running program's output is sent, and about how much at once, so that nobody waits long for the board.
GAP_SECONDS, BATCH_CHARACTERS = 0.4, 512 * 1024
_CHUNK_CHARACTERS = 32 * 1024


class Chunk(Input):
    offset: Annotated[int, Field(ge=0, lt=2**60)] = required("How many bytes were printed before it")
    text: Annotated[Text, Field(min_length=1)] = required("As it was printed")
    steps: Text | None = optional("As a person reads it, if that differs")


def gap_line(size: int) -> str:
    return f"\n[{size:,} bytes are left out here]\n"


class ChunkQueue:
    """Holds no more than the board would keep, however fast a program prints or long the board is out of reach."""

    def __init__(self) -> None:
        self._head: deque[Chunk] = deque()
        self._tail: deque[Chunk] = deque()
        self._offset = self._length = 0
        self._texts: list[str] = []
        self._steps: list[str] = []
        self._lock = threading.Lock()
        self._sent = 0

    def add(self, text: str, steps: str | None = None) -> None:
        with self._lock:
            for start in range(0, len(text), _CHUNK_CHARACTERS):
                part = text[start : start + _CHUNK_CHARACTERS]
                self._texts.append(part)
                self._steps.append(part if steps is None else "" if start else steps[: 4 * _CHUNK_CHARACTERS])
                self._length += len(part)
                if self._length >= _CHUNK_CHARACTERS:
                    self._close_chunk()

    def waiting(self, size: int) -> list[Chunk]:
        """The oldest chunks, until they hold that many characters."""
        with self._lock:
            self._close_chunk()
            chunks = []
            for chunk in chain(self._head, self._tail):
                chunks.append(chunk)
                if (size := size - len(chunk.text)) <= 0:
                    break
            return chunks

    def share(self, programs: int) -> int:
        """How much to send while it runs. Past the cap each chunk only displaces another, so a flood is sampled."""
        return BATCH_CHARACTERS // programs if self._sent < KEPT_BYTES else 1

    def holds_more_than(self, size: int) -> bool:
        with self._lock:
            return sum(len(chunk.text) for chunk in chain(self._head, self._tail)) > size

    def confirm(self, offset: int) -> None:
        """The board has the chunk that starts there, and all before it."""
        with self._lock:
            for part in (self._head, self._tail):
                while part and part[0].offset <= offset:
                    self._sent += len(part.popleft().text)

    def _close_chunk(self) -> None:
        if not self._texts:
            return
        text, steps = "".join(self._texts), "".join(self._steps)
        chunk = Chunk(offset=self._offset, text=text, steps=None if steps == text else steps)
        (self._head if self._offset < KEPT_BYTES // 2 else self._tail).append(chunk)
        self._offset += len(text.encode())
        self._texts, self._steps, self._length = [], [], 0
        while self._tail and self._tail[0].offset < self._offset - KEPT_BYTES // 2 - 8 * _CHUNK_CHARACTERS:
            self._tail.popleft()
