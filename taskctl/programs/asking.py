"""Asking another program a question, and waiting a bounded time for its answer."""

import errno
import subprocess
from tempfile import TemporaryFile

from taskctl.errors import Invalid, Unavailable
from taskctl.programs.guarded import Guarded
from taskctl.programs.own_process import require_own_process

CALL_SECONDS = 90


def run_program(argv: list[str]) -> subprocess.CompletedProcess[str]:
    require_own_process()
    with TemporaryFile("w+", errors="replace") as output, TemporaryFile("w+", errors="replace") as errors:
        try:
            ending = Guarded(
                argv, CALL_SECONDS, keep_leftovers=True, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
            ).wait()
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise Invalid(
                    f"The text is longer than {argv[0]} can take on its command line, about 128 KiB"
                ) from None
            raise Unavailable(
                f"Cannot run {argv[0]}: {error.strerror}", "Check that it is installed and on the PATH."
            ) from None
        if ending.how != "exited":
            raise Unavailable(f"{argv[0]} gave no answer in {CALL_SECONDS} s", "Look before you repeat the call.")
        output.seek(0)
        errors.seek(0)
        return subprocess.CompletedProcess(argv, ending.exit_code, output.read(), errors.read())
