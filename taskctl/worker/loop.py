"""The worker itself: a thread for each slot, which claims, runs the program, records the outcome, and repeats."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from taskctl.config.host import HostConfig
from taskctl.config.secrets import redactor_for
from taskctl.errors import TaskctlError, Unavailable
from taskctl.formats.chunks import BATCH_CHARACTERS
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count
from taskctl.projects.calls import through
from taskctl.tools.session import Client
from taskctl.worker.attempt import Attempt
from taskctl.worker.leases import Leases
from taskctl.worker.options import Options, read_instructions
from taskctl.worker.output import Output
from taskctl.worker.progress import ProgressSender
from taskctl.worker.projects import Projects

_LONGEST_RETRY_SECONDS = 5
_REPORTING_SECONDS = 3
_SIGNAL_SECONDS = 0.2


@dataclass
class _Slot:
    number: int
    # Held from before a claim until its run is recorded. An idle slot need not be waited for.
    busy: threading.Lock = field(default_factory=threading.Lock)
    attempt: Attempt | None = None
    # The answer to the claim that went with its last ending.
    claimed: Json | None = None


class Worker:
    def __init__(self, client: Client, config: HostConfig, options: Options, report: Callable[[Json], None]) -> None:
        """`report` gets each thing that happens, with its kind under `event`."""
        self._client, self._config, self._options, self._report = client, config, options, report
        self._instructions, self._redactor = read_instructions(options), redactor_for(config)
        self._progress, self._leases = ProgressSender(self._call), Leases(self._call, options)
        self._projects = Projects(config, through(client.call), options)
        self._id = str(uuid4())
        self._slots = [_Slot(number) for number in range(options.concurrency)]
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        # Idle slots take turns at watching the board.
        self._watching = threading.Lock()
        self._running = len(self._slots)
        self._failure: Exception | None = None
        self._last_notice: str | None = None

    def run(self) -> None:
        """Returns when drained. However it ends, by KeyboardInterrupt too, its programs end and its tasks go back."""
        try:
            agent = self._call("start", worker_id=self._id, concurrency=len(self._slots))
            self._agent: str = agent["agent_id"]
            if agent["max_concurrent_tasks"] < len(self._slots):
                name, slots = agent["agent_id"], count(agent["max_concurrent_tasks"], "task")
                remedy = f"taskctl agent set {name} --slots {len(self._slots)}"
                self._notice("notice", f"{name} takes only {slots} at once. The operator can raise that: {remedy}")
            for chore in (self._progress.run, self._leases.watch):
                threading.Thread(target=chore, args=(self._stopping,), daemon=True).start()
            for slot in self._slots:
                threading.Thread(target=self._serve, args=(slot,), daemon=True).start()
            # After a stop and a continue, any thread may be handed a signal, and that wakes no wait of this one.
            with self._projects.landing():
                while not self._stopping.wait(_SIGNAL_SECONDS):
                    pass
                if not self._failure:
                    self._projects.clear_up()
        finally:
            self._shut_down()
        if self._failure:
            raise self._failure

    def _shut_down(self) -> None:
        self._stopping.set()
        for slot in self._slots:
            if attempt := slot.attempt:
                attempt.stop()
        # Long enough for every program to be gone. A slot that is still busy then is waiting for a check or the board.
        give_up_at = time.monotonic() + 2 * self._options.grace_seconds + _REPORTING_SECONDS
        for slot in self._slots:
            slot.busy.acquire(timeout=max(0, give_up_at - time.monotonic()))
        # If the board refuses, the leases lapse instead.
        with suppress(TaskctlError):
            self._call("stop", worker_id=self._id)

    def _serve(self, slot: _Slot) -> None:
        try:
            while not self._stopping.is_set():
                with slot.busy:
                    reason = self._work_on_one(slot)
                if reason and self._wait_for_work(reason):
                    break
        except Exception as error:
            if not self._stopping.is_set():
                self._failure = error
            self._stopping.set()
        with self._lock:
            self._running -= 1
            if not self._running:
                self._stopping.set()

    def _wait_for_work(self, reason: str) -> bool:
        """Returns whether the drain is over."""
        if not any(slot.attempt for slot in self._slots):
            self._notice("idle", reason)
        with self._watching:
            if self._stopping.is_set():
                return True
            outlook = self._patiently("idle", worker_id=self._id, drain=self._options.drain, **self._projects.scope())
        if "trouble" in outlook:
            raise Unavailable(
                outlook["trouble"], "A drain does not wait for that. Start it again, or leave out --drain."
            )
        return bool(outlook["drained"])

    def _work_on_one(self, slot: _Slot) -> str | None:
        """Returns the reason if there was nothing to claim."""
        options = self._options
        claimed, slot.claimed = slot.claimed or self._patiently("claim", **self._claim_for(slot)), None
        if (task := claimed["task"]) is None:
            return str(claimed["reason"])
        if time.time() > claimed["asked_at"] + options.renewal_gap_seconds:
            # The answer took much of the lease. Asking again renews it, and brings the same task.
            return None
        output = Output(task["run_id"], self._redactor, self._progress.has_used_more)
        slot.attempt = attempt = Attempt(self._config, options, claimed, output, self._projects)
        try:
            if self._stopping.is_set():
                return None
            self._last_notice = None
            self._tell({"event": "started", "task_id": task["id"], "run_id": task["run_id"], "title": task["title"]})
            # Until the ending is on the board, also through a check.
            with self._leases.keeping(task["run_id"], attempt, claimed["asked_at"]):
                with self._progress.following(output, attempt.stop):
                    ending = attempt.run(self._agent, self._instructions)
                self._tell({"event": "ended"} | self._finish(slot, output, ending))
        finally:
            slot.attempt = None
        return None

    def _claim_for(self, slot: _Slot) -> Json:
        options = self._options
        times = {"lease_minutes": options.lease, "time_limit_minutes": options.time_limit}
        own = {"worker_id": self._id, "slot": slot.number, "takes_allowance": options.runner == "claude"}
        return own | times | self._projects.scope()

    def _finish(self, slot: _Slot, output: Output, ending: Json) -> Json:
        """The last of the log and the next claim go with the ending, so that a short run takes one call."""
        while (report := output.report(BATCH_CHARACTERS)) and output.chunks.holds_more_than(BATCH_CHARACTERS):
            self._patiently("progress", runs=[report])
            output.confirm(report)
        policy = {"done_on_exit": self._options.done_on_exit, "backoff_seconds": self._options.backoff * 60}
        following = {"claim_next": None if self._stopping.is_set() else self._claim_for(slot)}
        recorded = self._patiently("finish", run_id=output.run_id, progress=report, **ending, **policy, **following)
        asked_at, claimed = recorded.pop("asked_at"), recorded.pop("next", None)
        slot.claimed = claimed and claimed | {"asked_at": asked_at}
        return recorded

    def _call(self, action: str, **arguments: Any) -> Json:
        return self._client.call("worker", {"action": action} | arguments)

    def _patiently(self, action: str, **arguments: Any) -> Json:
        """Rides out an outage. Adds `asked_at`, the time of the try that got through."""
        pause = 0.1
        while True:
            asked_at = time.time()
            try:
                return self._call(action, **arguments) | {"asked_at": asked_at}
            except Unavailable as outage:
                self._notice("notice", f"{outage.message}. Trying again.")
                if self._stopping.wait(pause):
                    raise
                pause = min(2 * pause, _LONGEST_RETRY_SECONDS)

    def _tell(self, event: Json) -> None:
        """A log that cannot be written must not stop the work. A reader that has left does."""
        try:
            self._report(event)
        except BrokenPipeError:
            raise
        except OSError:
            pass

    def _notice(self, event: str, message: str) -> None:
        with self._lock:
            is_new, self._last_notice = message != self._last_notice, message
        if is_new:
            self._tell({"event": event, "message": message})
