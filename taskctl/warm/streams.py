"""Standard streams whose bytes come from, or go to, a function."""

import io
from collections.abc import Callable
from typing import Any


class Stream(io.RawIOBase):
    """`transfer` is like `os.read` or `os.write`, without the descriptor."""

    def __init__(self, transfer: Callable[[Any], Any], is_input: bool, is_terminal: bool) -> None:
        self.transfer, self.is_input, self.is_terminal = transfer, is_input, is_terminal

    def readable(self) -> bool:
        return self.is_input

    def writable(self) -> bool:
        return not self.is_input

    def isatty(self) -> bool:
        return self.is_terminal

    def readinto(self, buffer: Any) -> int:
        data = self.transfer(min(len(buffer), 1 << 16))
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        return int(self.transfer(bytes(data)))

    def as_text(self, encoding: str, errors: str | None, line_buffering: bool = False) -> io.TextIOWrapper:
        buffered: Any = io.BufferedReader(self) if self.is_input else io.BufferedWriter(self)
        return io.TextIOWrapper(buffered, encoding, errors, "\n", line_buffering)
