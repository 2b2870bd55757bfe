"""How a host reaches the board: through the `landing` tool, so that the board may be remote."""

from collections.abc import Callable

from taskctl.formats.jsonio import Json

# `call("finish", ...)` is the action `landing.finish`.
Call = Callable[..., Json]


def through(call_tool: Callable[[str, Json], Json]) -> Call:
    return lambda action, **arguments: call_tool("landing", {"action": action} | arguments)
