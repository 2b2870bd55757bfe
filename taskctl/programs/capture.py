"""Reading what a program prints as it prints it: both streams in their order, as text, without secrets."""

import codecs
import fcntl
import os
import select
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any, Self

from taskctl.formats.redaction import Redactor
from taskctl.programs.guarded import Guarded

STDOUT, STDERR = "stdout", "stderr"
_TICK_SECONDS = 0.1
_PIPE_BYTES = 65536
_TAIL_BYTES = 4000


class Capture:
    """`with Capture(redactor) as capture`, give `capture.ends` to `Guarded`, and iterate over `read`.

    One pipe for both streams would lose which was which, and two plain ones would lose the order. So on Linux each
    pipe holds one write at a time, and epoll reports the two in the order in which they were filled.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._streams: dict[int, _Stream] = {}
        self.ends: dict[str, Any] = {}

    def __enter__(self) -> Self:
        with ExitStack() as opened:
            self._their_ends = opened.enter_context(ExitStack())
            if sys.platform == "linux":
                self._poll, self._tick = opened.enter_context(select.epoll()), _TICK_SECONDS
                events = select.EPOLLIN | select.EPOLLET
            else:
                self._poll, self._tick, events = select.poll(), _TICK_SECONDS * 1000, select.POLLIN
            for name in (STDOUT, STDERR):
                ours, self.ends[name] = _pipe()
                opened.callback(os.close, ours)
                self._their_ends.callback(os.close, self.ends[name])
                self._poll.register(ours, events)
                self._streams[ours] = _Stream(name, self._redactor)
            self._opened = opened.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def read(self, program: Guarded) -> Iterator[tuple[str, str] | None]:
        """Each stream's name and text, until the program is over. Ten times a second it gives None, for chores."""
        self._their_ends.close()
        still_open, tick_at, is_over = set(self._streams), 0.0, False
        while still_open and not is_over:
            if time.monotonic() >= tick_at:
                # A daemon may keep the pipes open for ever.
                tick_at, is_over = time.monotonic() + _TICK_SECONDS, program.ends_within(0)
                yield None
            for pipe, events in self._poll.poll(0 if is_over else self._tick):
                with suppress(BlockingIOError):
                    yield self._streams[pipe].decode(os.read(pipe, _PIPE_BYTES))
                if events & select.POLLHUP:
                    self._poll.unregister(pipe)
                    still_open.remove(pipe)
        yield from (stream.rest() for stream in self._streams.values())


class Tail:
    """The end of a stream, which `str` gives."""

    def __init__(self, text: str = "") -> None:
        self._text = text

    def add(self, text: str) -> None:
        self._text = self._text[-_TAIL_BYTES:] + text

    def __str__(self) -> str:
        return self._text[-_TAIL_BYTES:].encode()[-_TAIL_BYTES:].decode(errors="ignore").strip()


def _pipe() -> tuple[int, int]:
    if sys.platform == "linux":
        ours, theirs = os.pipe2(os.O_DIRECT | os.O_CLOEXEC)
        fcntl.fcntl(theirs, fcntl.F_SETPIPE_SZ, 1)
    else:
        ours, theirs = os.pipe()
    os.set_blocking(ours, False)
    return ours, theirs


class _Stream:
    def __init__(self, name: str, redactor: Redactor) -> None:
        self._name, self._redactor, self._held = name, redactor, ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def decode(self, data: bytes) -> tuple[str, str]:
        text, self._held = self._redactor.redact_part(self._held + self._decoder.decode(data).replace("\0", "\ufffd"))
        return self._name, text

    def rest(self) -> tuple[str, str]:
        return self._name, self._redactor.redact(self._held + self._decoder.decode(b"", final=True))
