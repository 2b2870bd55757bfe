"""Reading what a program prints as it prints it: both streams in their order, as text, without secrets."""

import codecs
import os
import select
import time
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from taskctl.formats.redaction import Redactor
from taskctl.programs.guarded import Guarded

STDOUT, STDERR = "stdout", "stderr"
_READ_BYTES = 65536
_TAIL_BYTES = 4000


def printed_by(program: Guarded, redactor: Redactor, tick_seconds: float) -> Iterator[tuple[str, str] | None]:
    """Each stream's name and text, until the program is over. At every tick it gives None, for chores."""
    assert program.output
    streams = {1: _Stream(STDOUT, redactor), 2: _Stream(STDERR, redactor)}
    with program.output as pipe:
        poll, unread, tick_at = select.poll(), b"", 0.0
        poll.register(pipe, select.POLLIN)
        while True:
            if time.monotonic() >= tick_at:
                tick_at = time.monotonic() + tick_seconds
                yield None
            if not poll.poll(max(0, tick_at - time.monotonic()) * 1000):
                continue
            if not (received := os.read(pipe.fileno(), _READ_BYTES)):
                break
            frames, unread = _split(unread + received)
            for stream, alike in groupby(frames, itemgetter(0)):
                yield streams[stream].decode(b"".join(data for _, data in alike))
    yield from (stream.rest() for stream in streams.values())


def _split(data: bytes) -> tuple[list[tuple[int, bytes]], bytes]:
    """The whole frames, and the rest. A frame is three bytes of length, the number of its stream, and one write."""
    frames, start = [], 0
    while (end := start + 4 + int.from_bytes(data[start : start + 3])) <= len(data):
        frames.append((data[start + 3], data[start + 4 : end]))
        start = end
    return frames, data[start:]


class Tail:
    """The end of a stream, which `str` gives."""

    def __init__(self, text: str = "") -> None:
        self._text = text

    def add(self, text: str) -> None:
        self._text = self._text[-_TAIL_BYTES:] + text

    def __str__(self) -> str:
        return self._text[-_TAIL_BYTES:].encode()[-_TAIL_BYTES:].decode(errors="ignore").strip()


class _Stream:
    def __init__(self, name: str, redactor: Redactor) -> None:
        self._name, self._redactor, self._held = name, redactor, ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def decode(self, data: bytes) -> tuple[str, str]:
        text, self._held = self._redactor.redact_part(self._held + self._decoder.decode(data).replace("\0", "\ufffd"))
        return self._name, text

    def rest(self) -> tuple[str, str]:
        return self._name, self._redactor.redact(self._held + self._decoder.decode(b"", final=True))
