"""Sends the logs and usage of all a worker's running programs to the board, in one call at a time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from taskctl.errors import TaskctlError
from taskctl.formats.chunks import GAP_SECONDS
from taskctl.formats.jsonio import Json
from taskctl.worker.output import Output

# Usage goes at once, because a budget depends on it.
_SHORTEST_GAP_SECONDS = 0.02


class ProgressSender:
    def __init__(self, call: Callable[..., Json]) -> None:
        self._call = call
        self.has_used_more = threading.Event()
        self._outputs: dict[int, tuple[Output, Callable[[], None]]] = {}
        # Held during a call, so that an old report cannot arrive after a run's last one.
        self._sending = threading.Lock()

    @contextmanager
    def following(self, output: Output, stop_program: Callable[[], None]) -> Iterator[None]:
        self._outputs[output.run_id] = (output, stop_program)
        try:
            yield
        finally:
            with self._sending:
                del self._outputs[output.run_id]

    def run(self, stopping: threading.Event) -> None:
        while not stopping.wait(_SHORTEST_GAP_SECONDS):
            self.has_used_more.wait(GAP_SECONDS)
            self.has_used_more.clear()
            # What is not confirmed goes again. A refusal is shown when the run's ending meets it too.
            with self._sending, suppress(TaskctlError):
                self._send(self._outputs.copy())

    def _send(self, outputs: dict[int, tuple[Output, Callable[[], None]]]) -> None:
        waiting = (output.report(output.chunks.share(len(outputs))) for output, _ in outputs.values())
        reports = [report for report in waiting if report]
        if reports:
            for run_id in self._call("progress", runs=reports)["stop"]:
                if run_id in outputs:
                    outputs[run_id][1]()
            for report in reports:
                outputs[report["run_id"]][0].confirm(report)
