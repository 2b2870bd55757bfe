"""Calls from a program that a runner started. They go to its worker, as files in one folder.

An agent's sandbox may allow neither the network nor the board's files, and it needs no credential for this.
`worker/relay.py` is the other side.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from taskctl.errors import Unavailable, error_from_json
from taskctl.formats.jsonio import Json, dumps, loads
from taskctl.formats.limits import check_values

CALL, ANSWER = ".call", ".answer"
_POLL_SECONDS = 0.02


class RelayClient:
    def __init__(self, folder: Path, agent: str | None) -> None:
        self._folder, self._agent, self._has_hung_up = folder, agent, False

    def call(self, tool: str, arguments: Any = None, *, sink: Callable[[list[Json]], None] | None = None) -> Json:
        check_values({"tool": tool, "arguments": arguments})
        draft = self._folder / os.urandom(8).hex()
        try:
            draft.write_bytes(dumps({"agent": self._agent, "tool": tool, "arguments": arguments}))
            draft.rename(draft.with_suffix(CALL))
            answer = self._await(draft.with_suffix(ANSWER))
        except OSError as error:
            raise Unavailable(f"Cannot reach the worker through {self._folder}: {error.strerror}") from None
        if "error" in answer:
            raise error_from_json(answer["error"])
        result: Json = answer["result"]
        return result

    def hang_up(self) -> None:
        self._has_hung_up = True

    def _await(self, path: Path) -> Json:
        while self._folder.is_dir() and not self._has_hung_up:
            with suppress(FileNotFoundError):
                answer: Json = loads(path.read_bytes(), "The worker's answer")
                path.unlink()
                return answer
            time.sleep(_POLL_SECONDS)
        raise Unavailable("The run ended before its worker had answered")
