"""What a check reports."""

from collections.abc import Sequence
from typing import NamedTuple


class Finding(NamedTuple):
    finding: str
    remedy: str
    # A warning may be intended, and leaves the exit code at 0.
    level: str = "problem"


def some_of(names: Sequence[object]) -> str:
    return ", ".join(map(str, names[:5])) + (f" and {len(names) - 5} more" if names[5:] else "")
