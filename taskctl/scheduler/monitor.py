"""Makes the scheduler's own failure known, by ways that do not need the board."""

import fcntl
import json
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from taskctl.delivery.transports import tell_person_directly
from taskctl.errors import Invalid, as_taskctl_error
from taskctl.formats.text import one_line
from taskctl.store.board import Board

log = logging.getLogger("taskctl.scheduler")

_OUTAGE_SECONDS = 5 * 60
_RETRY_SECONDS = 60
# Two failures further apart than this are two outages: no scheduler ran between them.
_SAME_OUTAGE_SECONDS = 60 * 60
# A busy loop runs many cycles a second, and monitoring services refuse more than a few pings a minute.
_PING_GAP_SECONDS = 15
_PING_TIMEOUT_SECONDS = 10


class Monitor:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._next_ping = 0.0
        self._ping_failure: str | None = None
        # Shared by this host's processes. A loop also remembers, since the disk may be the fault.
        self._outage_file = board.config.default_database.with_name("scheduler-outage.json")
        self._outage: dict[str, float] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Around a cycle's transaction. When these have failed for five minutes, the person is told once."""
        try:
            yield
            if self._outage or self._outage_file.exists():
                # A cycle with nothing to write proves nothing.
                self._board.require_writable()
        except Exception as error:
            self.note_failure(as_taskctl_error(error).message)
            raise
        self._outage = {}
        with suppress(OSError):
            self._outage_file.unlink()

    def note_failure(self, error: str) -> None:
        with ExitStack() as stack:
            try:
                record = stack.enter_context(self._outage_file.open("a+"))
                fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:  # Another process is noting it.
                return
            except OSError:
                self._tell_if_due(error)
                return
            with suppress(OSError, ValueError):
                self._outage = json.loads(self._outage_file.read_bytes())
            self._tell_if_due(error)
            with suppress(OSError):
                self._outage_file.write_text(json.dumps(self._outage))

    def _tell_if_due(self, error: str) -> None:
        fixed = self._board.config.fixed_now
        now = fixed.timestamp() if fixed else time.time()
        if not self._outage or abs(now - self._outage["failed_at"]) > _SAME_OUTAGE_SECONDS:
            self._outage = {"tell_at": now + _OUTAGE_SECONDS}
        self._outage["failed_at"] = now
        if now >= self._outage.get("tell_at", float("inf")):
            self._outage["tell_at"] = now + _RETRY_SECONDS
            text = f"taskctl cannot write to its board, so all work has stopped: {one_line(error, 1000)}"
            # A config that cannot be read defines no transport.
            with suppress(Invalid):
                if tell_person_directly(self._board, text):
                    del self._outage["tell_at"]

    def ping(self) -> str | None:
        """Returns how it failed, without the URL, which is a secret."""
        if not (url := self._board.config.file.scheduler.heartbeat_url):
            return None
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        try:
            with urlopen(Request(url, headers={"User-Agent": "taskctl"}), timeout=_PING_TIMEOUT_SECONDS):
                return None
        except HTTPError as refusal:
            return f"heartbeat_url answered {refusal.code}"
        except (OSError, HTTPException, ValueError) as error:
            return f"heartbeat_url could not be reached: {type(getattr(error, 'reason', error)).__name__}"

    def ping_in_background(self) -> None:
        if time.monotonic() >= self._next_ping:
            self._next_ping = time.monotonic() + _PING_GAP_SECONDS
            threading.Thread(target=self._ping_and_log, daemon=True).start()

    def _ping_and_log(self) -> None:
        with suppress(Invalid):
            failure = self.ping()
            if failure not in (None, self._ping_failure):
                log.warning("%s", failure)
            self._ping_failure = failure
