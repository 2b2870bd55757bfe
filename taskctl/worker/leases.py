"""Keeping the leases of a worker's runs, and stopping the program of a run that is taken away."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from taskctl.errors import TaskctlError, Unavailable
from taskctl.formats.jsonio import Json
from taskctl.worker.attempt import Attempt
from taskctl.worker.options import Options

# How long a program may go on after it has itself ended its run.
_WIND_DOWN_SECONDS = 60
_RETRY_SECONDS = 0.5
# A program that is over by then is never watched.
_FIRST_LOOK_SECONDS = 0.1
# A run that starts during a watch joins the next one.
_WATCH_SECONDS = 1


@dataclass
class _Lease:
    run_id: int
    attempt: Attempt
    # Brings its next renewal forward, whose answer says what has happened.
    has_news: threading.Event = field(default_factory=threading.Event)
    is_watched: bool = True
    is_needed: bool = True


class Leases:
    """Each has a thread that renews it, and one more watches the board for them all."""

    def __init__(self, call: Callable[..., Json], options: Options) -> None:
        self._call, self._options = call, options
        self._leases: dict[int, _Lease] = {}

    @contextmanager
    def keeping(self, run_id: int, attempt: Attempt, claimed_at: float) -> Iterator[None]:
        self._leases[run_id] = lease = _Lease(run_id, attempt)
        threading.Thread(target=self._renew, args=(lease, claimed_at), daemon=True).start()
        try:
            yield
        finally:
            lease.is_needed = False
            lease.has_news.set()
            del self._leases[run_id]

    def watch(self, stopping: threading.Event) -> None:
        seen: dict[int, _Lease] = {}
        while not stopping.wait(_FIRST_LOOK_SECONDS):
            earlier, seen = seen, self._leases.copy()
            if not (watched := [run_id for run_id in seen if run_id in earlier and seen[run_id].is_watched]):
                continue
            try:
                ended = self._call("watch", run_ids=watched, wait_seconds=_WATCH_SECONDS)["ended"]
            except Unavailable:
                stopping.wait(_RETRY_SECONDS)
                continue
            except TaskctlError:
                ended = watched
            for run_id in ended:
                seen[run_id].is_watched = False
                seen[run_id].has_news.set()

    def _renew(self, lease: _Lease, claimed_at: float) -> None:
        """If this cannot reach the board or hangs, the guard's deadline ends the program."""
        gap, wind_down_at = self._options.renewal_gap_seconds, None
        pause = claimed_at + gap - time.time()
        while True:
            lease.has_news.wait(pause)
            lease.has_news.clear()
            if not lease.is_needed:
                return
            try:
                asked_at = time.time()
                run = self._call("renew", run_id=lease.run_id)
            except Unavailable:
                pause = min(_RETRY_SECONDS, gap)
                continue
            except TaskctlError:
                # Reporting the ending meets the same refusal, and shows it.
                break
            if run["outcome"] is not None:
                wind_down_at = wind_down_at or time.monotonic() + _WIND_DOWN_SECONDS
            if run["is_taken_away"] or (wind_down_at and wind_down_at <= time.monotonic()):
                break
            if run["is_over_budget"]:
                # The lease is still needed, since a program that had just finished has its check to pass.
                lease.attempt.stop()
            lease.attempt.extend(self._options.deadline(asked_at))
            pause = gap
        lease.attempt.stop()
