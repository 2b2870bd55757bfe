"""What signals do to a process that uses a board.

Ctrl-Z waits until no transaction is open, because a stopped process keeps its locks. A signal that ends the process
first rolls back and closes the board, so that a SQLite file is whole without its log.
Every cold call loads this module, so it imports little.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_ENDING = (
    *(signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2),
    *(signal.SIGALRM, signal.SIGVTALRM, signal.SIGPROF, signal.SIGXCPU),
)
# How long an ending process waits for its other threads' transactions.
_LAST_SECONDS = 2

# One for each board that this process has opened.
closers: list[Callable[[], None]] = []
# The threads that are using a board. Handlers run between any two lines, so nothing here takes a lock.
_users: set[int] = set()
_suspending = False
_ended_by: int | None = None
_leaving = False
_arrivals: int | None = None


def install() -> None:
    """Leaves alone a signal that is ignored, as under `nohup`. A command may still set handlers of its own."""
    global _arrivals
    handlers = dict.fromkeys(_ENDING, _on_ending) | {signal.SIGTSTP: _on_suspend, signal.SIGCONT: _on_continue}
    for number, handler in handlers.items():
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, handler)
    _arrivals, writing = os.pipe()
    for end in (_arrivals, writing):
        os.set_blocking(end, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)


@contextmanager
def using_board() -> Iterator[None]:
    thread = threading.get_ident()
    if thread in _users:
        yield
        return
    try:
        _users.add(thread)
        while _suspending or _ended_by:
            _step_out(thread)
            time.sleep(0.05)
            _users.add(thread)
        yield
    finally:
        _step_out(thread)


def close_boards() -> None:
    for close in closers:
        close()


def note_leaving() -> None:
    """For a process whose event loop has taken over its signals."""
    global _leaving
    _leaving = True


def is_leaving() -> bool:
    """Whether the process was told to end. True even while a driver keeps the main thread from running handlers."""
    with suppress(BlockingIOError):
        if _arrivals is not None and {signal.SIGINT, *_ENDING} & set(os.read(_arrivals, 4096)):
            note_leaving()
    return _leaving


def _step_out(thread: int) -> None:
    _users.discard(thread)
    if _ended_by and thread == threading.main_thread().ident:
        _end(_ended_by)
    if _suspending and not _users:
        # Only the main thread can finish the job, and this brings it back to the handler.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTSTP)


def _on_suspend(number: int, _frame: object) -> None:
    global _suspending
    _suspending = True
    if not _users:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        _suspending = False
        signal.signal(number, _on_suspend)


def _on_continue(_number: int, _frame: object) -> None:
    global _suspending
    _suspending = False


def _on_ending(number: int, _frame: object) -> None:
    global _ended_by
    # A closed terminal sends its signal twice.
    if _ended_by:
        return
    _ended_by = number
    if threading.get_ident() in _users:
        # Unwinds as far as `using_board`, rolling back on the way.
        raise SystemExit(128 + number)
    _end(number)


def _end(number: int) -> None:
    give_up_at = time.monotonic() + _LAST_SECONDS
    while _users and time.monotonic() < give_up_at:
        time.sleep(0.01)
    try:
        close_boards()
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        # The first process of a container outlives that.
        os._exit(128 + number)
