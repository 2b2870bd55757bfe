"""Following the processes that a test's scripts start."""

from pathlib import Path

from tests.harness import eventually


def pid_in(path):
    """The id that a script is about to write there."""
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def is_gone(pid):
    """A zombie that nothing has reaped counts as gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True
