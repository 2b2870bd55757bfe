"""A second reading of a command line that was refused: `task create … --cron` can only mean `template create`."""

import sys
from typing import Any

from typer._click.exceptions import ClickException

from taskctl.cli.aliases import readings
from taskctl.cli.groups import command_for
from taskctl.cli.invocation import MistypedCommand, Misuse, current
from taskctl.errors import Invalid, NotFound
from taskctl.tools.catalog import fallbacks_for


def run_fallback(refusal: ClickException | Invalid) -> int:
    """Runs the first fallback that can read the line, or else raises the refusal. A refused call changed nothing."""
    first, invocation = _as_ours(refusal), current()
    words, meant = list(invocation.words), invocation.command
    # Stdin cannot be read twice.
    if not words or "-" in words or _is_slip(first) or not _was_misread(first, meant):
        raise first
    for path, rest in readings(words):
        for usage in fallbacks_for(path):
            invocation.command = command = command_for(usage)
            try:
                exit_code = command.main([*invocation.options, *rest], "taskctl", standalone_mode=False)
            except (ClickException, Invalid) as error:
                if not _was_misread(_as_ours(error), command):
                    raise
            except NotFound as error:
                error.hint = error.hint or first.hint
                raise
            else:
                if usage.stands_for != path:
                    print(f"Read as `taskctl {' '.join(usage.stands_for)}`.", file=sys.stderr, flush=True)
                return exit_code or 0
    invocation.command = meant
    raise first


def _as_ours(error: ClickException | Invalid) -> Invalid:
    return Misuse(error.format_message()) if isinstance(error, ClickException) else error


def _was_misread(error: Invalid, command: Any) -> bool:
    """Whether the line has the wrong shape for the command, as against a bad value in the right place."""
    positional = {slot.name for slot in getattr(command, "slots", ())}
    return (
        isinstance(error, Misuse)
        or "required" in error.fields.values()
        or any(place.partition(".")[0] in positional for place in error.fields)
    )


def _is_slip(error: Invalid) -> bool:
    """A mistyped verb or choice must not be taken for a name or an answer."""
    return isinstance(error, MistypedCommand) or any("Did you mean" in reason for reason in error.fields.values())
