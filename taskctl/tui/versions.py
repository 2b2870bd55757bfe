"""Changing something only while it is as the person saw it."""

from collections.abc import Awaitable, Callable, Iterable

from taskctl.errors import Conflict, TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt

_ATTEMPTS = 3


class Changed(Conflict):
    def __init__(self, now: Json) -> None:
        names = ", ".join(fmt.label(name).lower() for name in now)
        super().__init__(f"The {names} changed after you looked", "Nothing was done. Look again first.")
        # The fields that differ, with their present values.
        self.now = now


def is_stale(error: TaskctlError) -> bool:
    return isinstance(error, Conflict) and "if_version" in error.fields


async def if_unchanged(
    seen: Json, names: Iterable[str], look: Callable[[], Awaitable[Json]], change: Callable[[str], Awaitable[Json]]
) -> Json:
    """Calls `change` with the present version, unless one of the named fields differs from what was seen."""
    attempts_left = _ATTEMPTS
    while True:
        current = await look()
        if now := {name: current[name] for name in names if name in current and current[name] != seen.get(name)}:
            raise Changed(now)
        try:
            return await change(current["version"])
        except TaskctlError as error:
            attempts_left -= 1
            if not is_stale(error) or not attempts_left:
                raise
