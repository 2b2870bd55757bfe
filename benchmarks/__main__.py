"""Runs the benchmarks, and prints each figure beside its peer or target."""

import argparse
import importlib
import os
import pkgutil
import platform
import signal
import sys
from pathlib import Path

from benchmarks.boards import SIZES
from benchmarks.harness import ENGINES, HEADING, Bench

_SUPPORT = ("__main__", "boards", "guesses", "harness", "tour")


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    known = [name for name in known if name not in _SUPPORT]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Default: all of {', '.join(known)}.")
    parser.add_argument("--engine", action="append", choices=ENGINES, help="Default: both.")
    parser.add_argument("--size", action="append", choices=list(SIZES), help="Default: all.")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no benchmark {min(unknown)}; use {', '.join(known)}")

    # So that its boards and its server go with it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Bench(options.engine or ENGINES, options.size or SIZES) as bench:
        print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
        print(f"`python -c pass` takes {bench.python_start_ms:.1f} ms. A ratio above 1 is in taskctl's favour.")
        for name in options.names or known:
            print(f"\n## {name}\n\n{HEADING}", flush=True)
            for row in importlib.import_module(f"benchmarks.{name}").measure(bench):
                print(row, flush=True)


if __name__ == "__main__":
    sys.exit(main())
