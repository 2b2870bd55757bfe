"""A log on its way to the board, in chunks."""

from collections import deque
from typing import Annotated

from pydantic import Field

from taskctl.formats.inputs import Input, optional, required
from taskctl.formats.values import Text

# A longer log keeps its start and its end, half of this each.
KEPT_BYTES = 10 * 1024 * 1024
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
        self._head: list[Chunk] = []
        self._tail: deque[Chunk] = deque()
        self._offset = self._length = 0
        self._texts: list[str] = []
        self._steps: list[str] = []

    def add(self, text: str, steps: str | None = None) -> None:
        for start in range(0, len(text), _CHUNK_CHARACTERS):
            part = text[start : start + _CHUNK_CHARACTERS]
            self._texts.append(part)
            self._steps.append(part if steps is None else "" if start else steps[: 4 * _CHUNK_CHARACTERS])
            self._length += len(part)
            if self._length >= _CHUNK_CHARACTERS:
                self._close_chunk()

    def waiting(self) -> list[Chunk]:
        self._close_chunk()
        return [*self._head, *self._tail]

    def confirm(self, stored: Chunk) -> None:
        """The board has this chunk, and all before it."""
        self._head = [chunk for chunk in self._head if chunk.offset > stored.offset]
        while self._tail and self._tail[0].offset <= stored.offset:
            self._tail.popleft()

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
