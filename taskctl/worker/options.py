"""How a worker is to run its program."""

from typing import Annotated

from pydantic import Field

from taskctl.formats.inputs import Input
from taskctl.formats.values import Span
from taskctl.programs.processes import GRACE_SECONDS

_LONGEST_RENEWAL_GAP_SECONDS = 20


class Options(Input):
    """Times are in minutes."""

    command: list[str]
    concurrency: Annotated[int, Field(ge=1, le=100)]
    time_limit: Span
    lease: Annotated[Span, Field(ge=1 / 60)]
    backoff: Span
    drain: bool
    done_on_exit: bool
    json_input: bool

    @property
    def renewal_gap_seconds(self) -> float:
        return min(_LONGEST_RENEWAL_GAP_SECONDS, self.lease * 60 / 5)

    @property
    def grace_seconds(self) -> float:
        """Between asking the program to end and killing it."""
        return min(GRACE_SECONDS, self.lease * 60 / 8)

    def deadline(self, renewed_at: float) -> float:
        """When to start ending the program, so that it is gone before a lease renewed at that time can lapse."""
        return renewed_at + self.lease * 60 - 2 * self.grace_seconds
