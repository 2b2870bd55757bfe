"""Faults in which something stops without ending, and the check that the fleet got past each."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

from taskctl.warm.client import is_stopped
from tests.soak import programs
from tests.soak.clients import BEAT_SECONDS

# Longer than any deadline on a connection, with time for a process that is frozen meanwhile.
_SILENCE_SECONDS = 90
_WRITE = ("webhook-source", "update", "ballast", "--description", "A write")


def happens(condition, seconds):
    give_up_at = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < give_up_at:
        time.sleep(0.05)
    return found


@contextmanager
def _ended(process):
    with process:
        try:
            yield process
        finally:
            process.kill()


def freeze_a_holder(stage, _chance):
    """On PostgreSQL it is within a COPY, where the server's own limit does not reach it."""
    command = [sys.executable, "-m", programs.__name__, "freeze_in_a_transaction"]
    with _ended(subprocess.Popen(command, cwd=stage.fleet.home, stderr=subprocess.DEVNULL)) as holder:
        if not happens(lambda: holder.poll() is not None or is_stopped(holder.pid), 60) or holder.poll() is not None:
            return False
        write = stage.fleet.run(*_WRITE, TASKCTL_WARM="0")
        if stage.postgres:
            stage.ledger.note("hang", fault="a frozen holder was not evicted", is_past=not write.returncode)
            return True
        for name, told in (("a writer", write), ("health", stage.fleet.run("health", TASKCTL_WARM="0"))):
            is_named = f"(pid {holder.pid})" in told.stdout + told.stderr
            stage.ledger.note("hang", fault=f"{name} did not name a frozen holder", is_past=is_named)
    return True


def suspend_a_writer(stage, chance):
    """Ctrl-Z, several times, for one that is nearly always within a transaction."""
    line = json.dumps({"tool": "webhook_source_manage", "args": {"action": "update", "id": "ballast", "name": "x"}})
    board, has_stopped = stage.fleet.board(), False
    with tempfile.TemporaryFile("w+") as lines:
        lines.write(f"{line}\n" * 2000)
        lines.seek(0)
        with _ended(stage.fleet.spawn("call", "--batch", stdin=lines, process_group=0)) as writer:
            writer.stdout.readline()
            for _ in range(8):
                time.sleep(chance.uniform(0.005, 0.02))
                writer.send_signal(signal.SIGTSTP)
                if writer.poll() is not None or not happens(lambda: is_stopped(writer.pid), 15):
                    break
                with board.connection() as connection:
                    holder, has_stopped = board.engine.lock_holder(connection), True
                is_free = not holder or holder.pid != writer.pid
                stage.ledger.note("hang", fault="Ctrl-Z stopped a process that held the write lock", is_past=is_free)
                writer.send_signal(signal.SIGCONT)
    stage.let_go_of_the_board()
    return has_stopped


def silence_connections(stage, _chance):
    """Those that are idle stay silent, for their owners to find later."""
    stage.link.silence()
    if not (waiting := happens(stage.link.unanswered, BEAT_SECONDS)):
        return False
    has_given_up = happens(lambda: not waiting & stage.link.unanswered(), _SILENCE_SECONDS)
    stage.ledger.note("hang", fault="a process went on waiting on a silent connection", is_past=has_given_up)
    if not has_given_up:
        # So that the run can end, and say so.
        stage.link.cut()
    return True


def nothing_hangs(evidence):
    return (hang["fault"] for hang in evidence.told["hang"] if not hang["is_past"])
