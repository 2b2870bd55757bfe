"""The memory and descriptors of the long-lived processes, and the size of the write-ahead log."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

_MEBIBYTE = 1 << 20


class Gauges:
    def __init__(self, stage):
        self._stage = stage
        self._lives = defaultdict(lambda: defaultdict(list))
        self._wal = []

    def sample(self):
        pids = {name: daemon.process.pid for name, daemon in self._stage.daemons.items()}
        for name, pid in [*pids.items(), *(("helper", pid) for pid in self._stage.warm.helpers())]:
            with suppress(OSError):
                if pages := int(Path(f"/proc/{pid}/statm").read_text().split()[1]):
                    memory = round(pages * os.sysconf("SC_PAGE_SIZE") / _MEBIBYTE, 1)
                    self._lives[name][pid].append((time.monotonic(), memory, len(os.listdir(f"/proc/{pid}/fd"))))
        self._wal.append(round(self._stage.wal_bytes() / _MEBIBYTE, 1))

    def report(self):
        """Of each process's longest life."""
        report = {}
        for name, lives in self._lives.items():
            times, memory, descriptors = zip(*max(lives.values(), key=len), strict=True)
            report[name] = {"seconds": round(times[-1] - times[0]), "MiB": _course(memory)}
            report[name]["descriptors"] = _course(descriptors)
        return report | {"WAL": {"MiB": _course(self._wal)}}


def _course(samples):
    """Its start-up is over a tenth of the way in."""
    return {"early": samples[len(samples) // 10], "middle": samples[len(samples) // 2]} | {
        "last": samples[-1],
        "peak": max(samples),
    }
