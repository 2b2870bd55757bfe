"""python -m tests.soak: exits 1 if the audit finds anything, and then keeps its folder."""

import argparse
import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.soak.patches import GUARDS, ON_POSTGRESQL, SHORT_WAITS
from tests.soak.run import cpu_seconds, soak
from tests.soak.stage import staged

_ENGINES = ("sqlite", "postgresql")
_FINDINGS_SHOWN = 10


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description="Run a fleet under faults, and audit it.")
    parser.add_argument("--engine", choices=_ENGINES, help="default: one after the other")
    parser.add_argument("--seconds", type=int, default=120, help="how long the faults last (default: 120)")
    parser.add_argument("--seed", type=int, default=0, help="fixes the choices, though not the timing")
    parser.add_argument("--settle", type=int, default=900, help="the most seconds to wait afterwards (default: 900)")
    parser.add_argument("--only", default="", metavar="WORDS", help="deal only the faults whose names hold these")
    parser.add_argument("--without", choices=GUARDS, help="remove this guard from a copy of the package")
    parser.add_argument("--short-waits", action="store_true", help="cut waits of minutes to seconds, in that copy")
    parser.add_argument("--no-mount", action="store_true", help="use a file-size limit instead of a tmpfs")
    parser.add_argument("--json", action="store_true", help="print each engine's report as one line")
    options = parser.parse_args()
    if options.seconds < 1:
        parser.error("--seconds must be 1 or more")
    if options.without in ON_POSTGRESQL and options.engine != "postgresql":
        parser.error(f"only PostgreSQL has the guard {options.without}: add --engine postgresql")
    return options


def _words(value):
    if not isinstance(value, dict):
        return str(value)
    return ", ".join(f"{name} ({_words(it)})" if isinstance(it, dict) else f"{name} {it}" for name, it in value.items())


def _print(report):
    for name, value in report.items():
        if name not in ("gauges", "audit"):
            print(f"{name}: {_words(value)}")
    for name, value in report["gauges"].items():
        print(f"{name}: {_words(value)}")
    for check, findings in report["audit"].items():
        print(f"FAILED {check}: {len(findings)}" if findings else f"passed {check}")
        for finding in findings[:_FINDINGS_SHOWN]:
            print(f"  {finding}")


def main():
    options = _options()
    if not options.engine:
        again = [sys.executable, "-m", "tests.soak", *sys.argv[1:], "--engine"]
        return max(bool(subprocess.run([*again, engine]).returncode) for engine in _ENGINES)
    # So that `timeout` too leaves nothing running or mounted.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, started = Path(tempfile.mkdtemp(prefix="taskctl-soak-")), time.monotonic()
    # PostgreSQL may run as another user, who must get through to the disk.
    folder.chmod(0o711)
    edits = [*GUARDS.get(options.without, ()), *(SHORT_WAITS if options.short_waits else ())]
    with staged(folder, options.engine, edits, options.seed, may_mount=not options.no_mount) as stage:
        report = {"engine": options.engine, "seed": options.seed}
        report |= soak(stage, options.seconds, options.seed, options.settle, options.only)
    report["cores used"] = round(cpu_seconds() / (time.monotonic() - started), 2)
    if has_failed := any(report["audit"].values()):
        report["evidence"] = str(folder)
    else:
        shutil.rmtree(folder)
    if options.json:
        print(json.dumps(report))
    else:
        _print(report)
    return has_failed


if __name__ == "__main__":
    sys.exit(int(main()))
