"""Who is calling, from `--as` and the environment."""

import os

from taskctl.errors import Forbidden, Invalid
from taskctl.formats.values import HUMAN, SYSTEM, parse_agent_id


def named_caller(option: str | None) -> str | None:
    """An empty name is an error: a script whose variable is unset must not become the operator."""
    name = os.environ.get("TASKCTL_AGENT") if option is None else option
    try:
        caller = None if name is None else parse_agent_id(name)
    except ValueError as error:
        raise Invalid(f"{'TASKCTL_AGENT' if option is None else '--as'}: {error}") from None
    if caller == SYSTEM:
        raise Invalid(f"The id {SYSTEM} is reserved for taskctl's own changes")
    return caller


def local_caller(option: str | None) -> str:
    caller = named_caller(option) or HUMAN
    if caller == HUMAN and os.environ.get("OPENCLAW_SHELL"):
        raise Forbidden("A call from an OpenClaw shell must name its agent", "Add --as YOUR_AGENT_ID.")
    return caller
