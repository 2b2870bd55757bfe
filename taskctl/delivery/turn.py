"""Runs one wake command, in a process that outlives the scheduler. Standard library only, so that it starts quickly.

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

from taskctl.programs.processes import end_group, tail_of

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
    try:
        process = subprocess.Popen(
            [message.name if argument == MESSAGE_FILE else argument for argument in job["argv"]],
            cwd=job["cwd"],
            env=os.environ | job["variables"],
            stdin=message,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    except OSError as error:
        return f"The command could not start: {error}"
    waited = min(job["wait_seconds"], job["max_seconds"])
    try:
        process.wait(waited)
    except subprocess.TimeoutExpired:
        if job["waiting_delivers"]:
            _report(job, running_for=job["max_seconds"] - waited)
            with suppress(subprocess.TimeoutExpired):
                process.wait(job["max_seconds"] - waited)
        if process.poll() is None:
            end_group(process)
            return "The command was ended at its time limit"
    if process.returncode:
        return f"The command exited with {process.returncode}: {tail_of(output)[-500:]}"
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
