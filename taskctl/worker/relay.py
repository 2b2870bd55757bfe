"""Makes the calls of a program that a runner started, as its agent. `client/relay.py` is the other side."""

import os
import shutil
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from taskctl.client.connect import connect_with_stop
from taskctl.client.relay import ANSWER, CALL
from taskctl.config.host import HostConfig
from taskctl.errors import Forbidden, Invalid, as_taskctl_error
from taskctl.formats.jsonio import Json, dumps, loads
from taskctl.formats.limits import DOCUMENT_BYTES

_REPORTS = ("task_status", "task_bulk_status")
_POLL_SECONDS = 0.1


class Relay:
    """The program can write in the folder, so no link in it is followed."""

    def __init__(self, config: HostConfig, agent: str) -> None:
        # Not under /tmp, where the sandboxes of other agents may write.
        self._parent, self._agent = config.default_database.parent / "relays", agent
        self._lock, self._is_open = threading.Lock(), False
        self._reports: list[threading.Event] = []

    def __enter__(self) -> Self:
        self._parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as opened:
            self.folder = Path(tempfile.mkdtemp(dir=self._parent))
            opened.callback(shutil.rmtree, self.folder, ignore_errors=True)
            self._descriptor = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
            opened.callback(os.close, self._descriptor)
            self._client, end_waits = connect_with_stop(self._agent)
            opened.callback(end_waits)
            self._opened, self._is_open = opened.pop_all(), True
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_open = False
            self._opened.close()

    def take_calls(self) -> None:
        for name in os.listdir(self._descriptor):
            if name.endswith(CALL):
                with suppress(OSError):
                    with open(name, "rb", opener=self._open) as file:
                        os.unlink(name, dir_fd=self._descriptor)
                        call = file.read(DOCUMENT_BYTES) or b""
                    threading.Thread(target=self._answer, args=(name.removesuffix(CALL), call), daemon=True).start()

    def wait_for_reports(self, stop: threading.Event) -> None:
        """A program may tire of waiting for its check, and exit. Its report stands."""
        for is_answered in self._reports:
            while not (is_answered.wait(_POLL_SECONDS) or stop.is_set()):
                pass

    def _answer(self, name: str, call: bytes) -> None:
        try:
            answer = {"result": self._make(loads(call, "The call"))}
        except Exception as error:
            answer = as_taskctl_error(error).to_json()
        with self._lock, suppress(OSError):
            if self._is_open:
                with open(name, "xb", opener=self._open) as file:
                    file.write(dumps(answer))
                os.rename(name, name + ANSWER, src_dir_fd=self._descriptor, dst_dir_fd=self._descriptor)

    def _make(self, call: object) -> Json:
        match call:
            case {"agent": str(agent)} if agent != self._agent:
                raise Forbidden(f"This program runs as {self._agent}, and cannot act as {agent[:100]}")
            case {"tool": "worker" | "landing"}:
                raise Forbidden("Only the worker itself may use that tool")
            case {"tool": str(tool), "arguments": arguments}:
                is_answered = threading.Event()
                self._reports += [is_answered] if tool in _REPORTS else []
                try:
                    return self._client.call(tool, arguments)
                finally:
                    is_answered.set()
        raise Invalid("A call needs a tool and its arguments")

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self._descriptor)
