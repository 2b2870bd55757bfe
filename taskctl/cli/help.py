"""The list of commands in a group's help."""

from typing import Any

from taskctl.cli.nouns import HELP_GROUPS


def write_commands(group: Any, ctx: Any, formatter: Any) -> None:
    names = group.list_commands(ctx)
    sections = {
        heading: [name for name in members.split() if name in names]
        for heading, members in HELP_GROUPS.get(" ".join(group.path), {}).items()
    }
    placed = {name for members in sections.values() for name in members}
    sections["Other commands" if placed else "Commands"] = [name for name in names if name not in placed]
    width = max(map(len, names), default=0)
    for heading, members in sections.items():
        if members:
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), _summary(group.get_command(ctx, name))) for name in members])


def _summary(command: Any) -> str:
    """Its first sentence, whole."""
    return str(command.get_short_help_str(limit=1000))
