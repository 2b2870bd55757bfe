"""Asking another program a question, and waiting a bounded time for its answer."""

import errno
import subprocess

from taskctl.errors import Invalid, Unavailable
from taskctl.programs.own_process import require_own_process
from taskctl.programs.processes import end_group

CALL_SECONDS = 90


def run_program(argv: list[str]) -> subprocess.CompletedProcess[str]:
    require_own_process()
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, errors="replace", start_new_session=True
        )
    except OSError as error:
        if error.errno == errno.E2BIG:
            raise Invalid(f"The text is longer than {argv[0]} can take on its command line, about 128 KiB") from None
        raise Unavailable(
            f"Cannot run {argv[0]}: {error.strerror}", "Check that it is installed and on the PATH."
        ) from None
    with process:
        try:
            output, complaints = process.communicate(timeout=CALL_SECONDS)
        except subprocess.TimeoutExpired:
            raise Unavailable(
                f"{argv[0]} gave no answer in {CALL_SECONDS} s", "Look before you repeat the call."
            ) from None
        finally:
            if process.returncode is None:
                end_group(process)
    return subprocess.CompletedProcess(argv, process.returncode, output, complaints)
