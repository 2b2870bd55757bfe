"""A call in the caller's own process, with as little as possible before and after it."""

import atexit
import gc
import os
import sys
from contextlib import suppress

from taskctl.errors import Unavailable
from taskctl.programs import own_process
from taskctl.store import signals
from taskctl.warm.client import Call
from taskctl.warm.streams import Stream

# More objects than the imports of a call make.
_FIRST_COLLECTION = 400_000


def run_app(args: list[str]) -> int:
    """The one way into the app, warm or cold."""
    from taskctl.cli.app import run

    exit_code = run(args)
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except OSError:  # Its reader has gone, or its disk is full.
        return exit_code or 1
    return exit_code


def run_here(call: Call) -> None:
    _put_off_collecting()
    signals.install()
    # For `top` and `pkill`, which would otherwise see the launcher's Python.
    with suppress(OSError), open("/proc/self/comm", "w") as name:
        name.write("taskctl")
    if call.stdin_read:
        _replay_stdin(call.stdin_read)
    # Registered first, so that it runs after every other exit handler, and after threads have ended.
    exit_codes: list[int] = []
    atexit.register(_leave, exit_codes)
    exit_codes.append(run_app(call.args))
    if call.needs_helper and not own_process.was_required:
        from taskctl.warm.control import start

        start()


def report_unknown_outcome(args: list[str]) -> int:
    from taskctl.cli.invocation import CURRENT, Invocation
    from taskctl.cli.output import print_error

    forced = "table" if "--table" in args else "json" if {"--json", "--as"} & set(args) else None
    CURRENT.set(Invocation(forced_format=forced))
    print_error(
        Unavailable("The warm helper died during the call, so the outcome is unknown", "Look before you repeat it.")
    )
    return Unavailable.exit_code


def _put_off_collecting() -> None:
    """Searching fresh imports for garbage finds none. A process that lasts goes back to the usual pace."""
    usual = gc.get_threshold()

    def resume(*_: object) -> None:
        gc.callbacks.remove(resume)
        gc.freeze()
        gc.set_threshold(*usual)

    gc.callbacks.append(resume)
    gc.set_threshold(_FIRST_COLLECTION)


def _replay_stdin(parts: list[bytes]) -> None:
    from io import BytesIO

    earlier, reached_end = BytesIO(b"".join(parts)), not parts[-1]
    stream = Stream(lambda size: earlier.read(size) or (b"" if reached_end else os.read(0, size)), True, os.isatty(0))
    sys.stdin = stream.as_text(sys.stdin.encoding, sys.stdin.errors)


def _leave(exit_codes: list[int]) -> None:
    """Skips freeing each object in turn. Only the board needs closing, which folds SQLite's log into its file."""
    signals.close_boards()
    if exit_codes:
        os._exit(exit_codes[0])
