"""docs/reference.md, from the declarations and the commands."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Literal, get_args, get_origin

from scripts.commands import Command, all_commands
from taskctl import errors
from taskctl.cli.global_options import global_options
from taskctl.cli.nouns import NOUNS
from taskctl.config import permissions
from taskctl.config.settings import SchedulerSettings
from taskctl.store.paging import Listing
from taskctl.tools.catalog import all_actions
from taskctl.tools.declaration import Action
from taskctl.tools.parameters import parameters_of

_OTHERS = "Other commands"
_INTRODUCTION = """\
# Reference

<!-- Written by `python -m scripts.generate`. Change the declarations, not this page. -->

A command that names a tool can also be called by that name: with `taskctl call TOOL JSON`, as `POST /api/tools/TOOL`
and, where marked, over MCP. The Parameter column gives the keys of its JSON, and
[schema/tools.schema.json](../schema/tools.schema.json) their types. An option that takes long text or JSON also has a
`--NAME-file PATH` form, and reads stdin when given `-`."""
_EXITS = {
    errors.TaskctlError: "A bug in taskctl",
    errors.Invalid: "Bad usage or input",
    errors.NotFound: "No such thing",
    errors.Forbidden: "The caller may not do this",
    errors.Conflict: "A lost race, a stale claim, a dependency cycle or a failed check",
    errors.Empty: "Nothing to claim, or a wait ran out",
    errors.Unavailable: "The database or server is out of reach; try again",
}


def reference() -> str:
    commands = list(all_commands())
    order = [*NOUNS, _OTHERS]
    commands.sort(key=lambda command: order.index(_section(command)))
    sections = {name: list(group) for name, group in groupby(commands, _section)}
    contents = [
        (_link(name), ", ".join(_link(one.name, one.path[-1]) for one in group)) for name, group in sections.items()
    ]
    blocks = [_INTRODUCTION, _table(("Group", "Commands"), contents), *_common()]
    for name, group in sections.items():
        blocks += [f"## {name}", NOUNS.get(name, ""), *(block for command in group for block in _command(command))]
    return "\n\n".join(filter(None, [*blocks, *_tools()])) + "\n"


def _section(command: Command) -> str:
    return command.path[0] if command.path[1:] else _OTHERS


def _link(heading: str, text: str | None = None) -> str:
    return f"[{text or heading}](#{heading.lower().replace(' ', '-')})"


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(str(cell).replace("|", r"\|") for cell in row) + " |" for row in [headings, *rows]]
    return "\n".join([lines[0], "|" + "-|" * len(headings), *lines[1:]]) if lines[1:] else ""


def _code(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _common() -> Iterator[str]:
    yield "## Global options"
    yield "These work before or after the subcommand."
    yield _table(("Option", "Meaning"), [(_spelling(option), option.help) for option in global_options()])
    yield "## Lists"
    yield 'A list is `{"items": […], "next_offset": N or null}`, and takes:'
    yield _table(
        ("Option", "Parameter", "Meaning", "Default"),
        [(_code(one.flags), f"`{one.name}`", one.description, one.default or "") for one in parameters_of(Listing)],
    )
    yield "## Exit codes"
    exits = [(kind.exit_code, f"`{kind.code}`", kind.http_status, meaning) for kind, meaning in _EXITS.items()]
    exits += [(0, "", 200, "Done"), (errors.EXIT_PROBLEM_FOUND, "", 200, "A check found a problem; see stdout")]
    yield _table(("Exit", "Error code", "HTTP", "Meaning"), sorted(exits))
    yield "## Scheduler settings"
    yield "Change one with `taskctl config set KEY VALUE`."
    settings = parameters_of(SchedulerSettings)
    yield _table(
        ("Key", "Default", "Meaning"),
        [(f"`scheduler.{one.name}`", str(one.default).lower(), one.description) for one in settings],
    )
    yield "## Permission aliases"
    yield _table(("Alias", "Groups"), [(f"`{alias}`", _code(groups)) for alias, groups in permissions.ALIASES.items()])


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        annotation = parameter.type_descriptor.annotation
        choices = "|".join(get_args(annotation)) if get_origin(annotation) is Literal else ""
        return f"`{choices or parameter.metavar or parameter.name.upper()}`"
    *others, last = [*parameter.opts, *parameter.secondary_opts]
    return _code([*others, f"{last} {parameter.metavar}" if parameter.metavar else last])


def _command(command: Command) -> Iterator[str]:
    yield f"### {command.name}"
    yield command.description
    yield "```sh\n" + "\n".join(command.examples) + "\n```"
    action = command.action
    if action is None:
        yield _table(("Option", "Meaning"), [(_spelling(one), _help(one)) for one in command.own_parameters])
        return
    shared = Listing.model_fields if issubclass(action.model, Listing) else {}
    yield f"{_identity(action)}{' Takes the [list options](#lists).' if shared else ''}"
    names = {name.lower(): f"`{name}`" for name in action.model.model_fields}
    yield _table(
        ("Option", "Parameter", "Meaning"),
        [
            (_spelling(one), names.get(one.name, ""), one.help)
            for one in command.own_parameters
            if one.name not in shared and not one.name.endswith("__file")
        ],
    )


def _help(parameter: Any) -> str:
    has_default = parameter.default not in (None, False, (), []) and not isinstance(parameter.default, bool)
    return f"{parameter.help} Default: `{parameter.default}`." if has_default else str(parameter.help)


def _identity(action: Action) -> str:
    named = f", action `{action.name}`" if action.name else ""
    return f"Tool `{action.tool}`{named}. Group `{action.group}`.{' Offered over MCP.' if action.listed else ''}"


def _tools() -> Iterator[str]:
    yield "## Tools without a command of their own"
    for action in all_actions():
        if not action.command:
            yield f"### {' '.join(filter(None, [action.tool, action.name]))}"
            yield action.description
            yield _identity(action)
            yield _table(
                ("Parameter", "Meaning"),
                [
                    (f"`{one.name}`", f"{one.description}.{' Required.' if one.required else ''}")
                    for one in parameters_of(action.model)
                ],
            )
