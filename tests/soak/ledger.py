"""What the clients were told, kept off the board's disk. Standard library only, so that programs start quickly."""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress

_TASKCTL = os.path.join(os.path.dirname(sys.executable), "taskctl")
UNAVAILABLE, CONFLICT, EMPTY, KILLED = 75, 5, 6, -9
_PATIENCE_SECONDS = 120


class Ledger:
    """Any number of threads and processes append to it. Each entry is one write."""

    def __init__(self, path):
        self.path = path

    def note(self, kind, **facts):
        with open(self.path, "ab", buffering=0) as file:
            file.write(json.dumps({"kind": kind, "at": time.time()} | facts).encode() + b"\n")

    def read(self):
        entries = defaultdict(list)
        with open(self.path) as file:
            for entry in map(json.loads, file):
                entries[entry["kind"]].append(entry)
        return entries

    def call(self, *words, expecting=(), kill_after=None):
        """Runs the installed command. Gives its exit code, and its result or else its errors."""
        words = list(map(str, words))
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([_TASKCTL, *words], text=True, **pipes) as process:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=kill_after or _PATIENCE_SECONDS)
            process.kill()
            output, errors = process.communicate()
        code = process.returncode
        allowed = (0, UNAVAILABLE, *expecting, *([KILLED] if kill_after else []))
        self.note("call", words=[word[:100] for word in words], code=code, errors=errors, is_expected=code in allowed)
        return code, errors if code else json.loads(output)

    def insist(self, *words, expecting=()):
        """For a call that is safe to repeat: rides out an outage."""
        give_up_at = time.monotonic() + _PATIENCE_SECONDS
        while (answer := self.call(*words, expecting=expecting))[0] == UNAVAILABLE and time.monotonic() < give_up_at:
            time.sleep(1)
        return answer
