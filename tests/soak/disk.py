"""The small disk that holds the board, and two ways to make it full."""

import errno
import os
import resource
import subprocess
import sys
from contextlib import contextmanager, suppress

from tests.soak import family

_MEBIBYTES = 512
_LIMIT_BYTES = 65536


@contextmanager
def small_disk(folder, may_mount):
    """Gives a `Tmpfs` or, where mounting is refused, a `FileSizeLimit`."""
    folder.mkdir()
    if may_mount:
        mount = ["mount", "-t", "tmpfs", "-o", f"size={_MEBIBYTES}m,mode=755", "taskctl-soak", folder]
        attempt = subprocess.run(mount, capture_output=True, text=True)
        if not attempt.returncode:
            try:
                yield Tmpfs(folder)
            finally:
                subprocess.run(["umount", "--lazy", folder], check=True)
            return
        print(f"Mounting was refused, so a file-size limit stands in: {attempt.stderr.strip()}", file=sys.stderr)
    yield FileSizeLimit()


class Tmpfs:
    name = f"a tmpfs of {_MEBIBYTES} MiB"

    def __init__(self, folder):
        self._filler = folder / "filler"

    def fill(self):
        with self._filler.open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free(self):
        self._filler.unlink(missing_ok=True)


class FileSizeLimit:
    """No process that is running can write past the first 64 KiB of a file, which leaves room for its log."""

    name = "a file-size limit"

    def fill(self):
        self._limit_all(_LIMIT_BYTES)

    def free(self):
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        # The second pass finds what was being forked during the first.
        for _ in range(2):
            self._limit_all("unlimited" if usual == resource.RLIM_INFINITY else usual)

    def _limit_all(self, size):
        for pid in family.descendants():
            with suppress(FileNotFoundError):
                # Programs write the ledger. PostgreSQL may run as another user, who alone may set its limits.
                if "tests.soak.programs" not in family.arguments(pid):
                    owner = os.stat(f"/proc/{pid}")
                    command = ["prlimit", f"--pid={pid}", f"--fsize={size}:"]
                    subprocess.run(command, user=owner.st_uid, group=owner.st_gid, stderr=subprocess.DEVNULL)
