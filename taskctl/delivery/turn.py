"""Waits for one wake command, in a process that outlives the scheduler. Standard library only, to start quickly.

It reads a job from stdin, and writes a receipt to stdout when the command ends or has been waited for long enough.
The scheduler answers once it has stored the receipt. If it has gone, this process has the receipt stored itself.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import IO, Any

if __name__ == "__main__":
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))

from taskctl.formats.redaction import Redactor, without_url_paths
from taskctl.programs.guarded import Guarded
from taskctl.programs.processes import tail_of

# An argument that stands for the path of a file holding the message. No real argument can hold a NUL.
MESSAGE_FILE = "\x00message-file"


def _report(job: dict[str, Any], **receipt: Any) -> None:
    line = json.dumps({"attempts": job["attempts"], **receipt}).encode() + b"\n"
    with suppress(OSError):
        os.write(1, line)
        if sys.stdin.buffer.readline():
            return
    if job["attempts"]:
        settle = [sys.executable, "-P", "-m", "taskctl.delivery.receipts"]
        subprocess.run(settle, input=line, stdout=subprocess.DEVNULL, check=False)


def _run(job: dict[str, Any], message: IO[bytes], output: IO[bytes]) -> str | None:
    """How the command failed, or None."""
    waited = min(job["wait_seconds"], job["max_seconds"])
    try:
        command = Guarded(
            [message.name if argument == MESSAGE_FILE else argument for argument in job["argv"]],
            job["max_seconds"] if job["waiting_delivers"] else waited,
            # A wake command may start its agent in the background.
            keep_leftovers=True,
            cwd=job["cwd"],
            env=os.environ | job["variables"],
            stdin=message,
            stdout=output,
            stderr=output,
        )
        if job["waiting_delivers"] and command.has_started() and not command.ends_within(waited):
            _report(job, running_for=job["max_seconds"] - waited)
        ending = command.wait()
    except OSError as error:
        return f"The command could not start: {error}"
    if ending.how != "exited":
        return "The command was ended at its time limit" if ending.how == "timed_out" else "The command was stopped"
    if ending.exit_code:
        said = without_url_paths(Redactor(job["secrets"]).redact(tail_of(output)))
        return f"The command exited with {ending.exit_code}: {said[-500:]}"
    return None


def main() -> None:
    job = json.loads(sys.stdin.buffer.readline())
    with tempfile.NamedTemporaryFile(prefix="taskctl-message-") as message, tempfile.TemporaryFile() as output:
        message.write(job["text"].encode())
        message.seek(0)
        error = _run(job, message, output)
    _report(job, error=error)


if __name__ == "__main__":
    main()
