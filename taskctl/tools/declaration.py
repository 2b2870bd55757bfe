"""What declaring an action means."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, TypeVar, get_type_hints

from taskctl.config.permissions import OPERATOR
from taskctl.formats.inputs import Input
from taskctl.formats.jsonio import Json
from taskctl.store.calls import Call
from taskctl.store.calls import Outcome as Outcome
from taskctl.store.transaction import Tx

Handler = TypeVar("Handler", bound=Callable[[Tx, Any], Outcome])
BatchHandler = Callable[[Sequence[Call[Any]]], list[Outcome]]
_REMOVING_VERBS = {"delete", "remove", "deregister", "clean"}


def _is_for_reading(group: str) -> bool:
    return group.endswith(("_read", "system", "anyone"))


class NoInput(Input):
    pass


@dataclass(frozen=True)
class Action:
    tool: str
    # The value of the tool's `action` parameter, where it has several.
    name: str | None
    group: str
    command: tuple[str, ...]
    positional: tuple[str, ...]
    function: Callable[[Tx, Any], Outcome]
    examples: tuple[str, ...]
    writes: bool
    listed: bool
    columns: tuple[str, ...]
    edits: bool
    problem: Callable[[Json], bool] | None
    document_option: str | None
    environment: Mapping[str, str] = field(default_factory=dict)
    batch: BatchHandler | None = None

    @cached_property
    def model(self) -> type[Input]:
        model: type[Input] = get_type_hints(self.function)["args"]
        return model

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.function.__doc__ or "")

    @property
    def summary(self) -> str:
        return " ".join(self.description.partition("\n\n")[0].split())

    @property
    def is_read_only(self) -> bool:
        """Work that is left until after the commit may write, unless the group is one for reading."""
        defers = get_type_hints(self.function)["return"] != Json
        return not self.writes and (_is_for_reading(self.group) or not defers)

    @property
    def is_destructive(self) -> bool:
        """Whether it can remove or overwrite what somebody stored."""
        return self.edits or not _REMOVING_VERBS.isdisjoint([self.name, *self.tool.split("_")])

    def parse(self, given: Json, tx: Tx) -> Input:
        return self.model.parse_ignoring_blanks(given, tx) if self.listed else self.model.parse(given, tx)

    def arguments(self, given: Json) -> Json:
        """What to pass to `Session.call` for this action."""
        return given | {"action": self.name} if self.name else given


@dataclass(frozen=True)
class Usage:
    """One way to type an action: its own command, a shortcut, or an alias."""

    action: Action
    command: tuple[str, ...]
    positional: tuple[str, ...]
    # The positional parameters that take a run of ids.
    id_runs: tuple[str, ...]
    # Options whose values may instead follow the positional ones.
    trailing: tuple[str, ...]
    # Parameters that it sets, and so does not offer. An empty value leaves the option out; `$name` copies one.
    fixed: Mapping[str, str]
    # Empty for an alias, which help does not list.
    summary: str
    examples: tuple[str, ...]
    stands_for: tuple[str, ...]


@dataclass(frozen=True)
class Shortcut:
    """A second command for an action, which help lists."""

    usage: str
    summary: str
    example: str
    aliases: Sequence[str] = ()


TOOLS: dict[str, dict[str | None, Action]] = {}
COMMANDS: dict[tuple[str, ...], Usage] = {}
FALLBACKS: dict[tuple[str, ...], list[Usage]] = {}


def spellings(usage: str) -> Iterator[tuple[str, ...]]:
    """`task add|new TITLE` names the commands `task add` and `task new`."""
    words = [word.split("|") for word in usage.split() if word.islower() and "=" not in word]
    return product(*words) if words else iter(())


def _positional(usage: str) -> tuple[str, ...]:
    return tuple(word.lower().rstrip(".") for word in usage.split() if word.isupper() and word[0] != "[")


def _usages(
    action: Action, listed: str, summary: str, examples: tuple[str, ...], typed: Sequence[str]
) -> Iterator[Usage]:
    for usage in typed if listed else ():
        fixed = {
            name: value for name, equals, value in (it.partition("=") for it in f"{listed} {usage}".split()) if equals
        }
        shape = usage if any(word.isupper() for word in usage.split()) else listed
        for command in spellings(usage):
            yield Usage(
                action=action,
                command=command,
                positional=tuple(name for name in _positional(shape) if name not in fixed),
                id_runs=tuple(word[:-3].lower() for word in shape.split() if word.endswith("...")),
                trailing=tuple(word[1:-1].lower() for word in shape.split() if word.startswith("[")),
                fixed=fixed,
                summary=summary if usage is listed else "",
                examples=examples,
                stands_for=next(spellings(listed)),
            )


def action(
    tool: str,
    group: str,
    usage: str,
    *examples: str,
    aliases: Sequence[str] = (),
    fallbacks: Sequence[str] = (),
    shortcuts: Sequence[Shortcut] = (),
    writes: bool | None = None,
    listed: bool = True,
    columns: str = "",
    edits: bool = False,
    problem: Callable[[Json], bool] | None = None,
    document_option: str | None = None,
    environment: Mapping[str, str] | None = None,
    batch: BatchHandler | None = None,
) -> Callable[[Handler], Handler]:
    """Declares `def function(tx, args: Model)`. Its docstring is the help.

    tool: `task_create`, or `task_query.get` for one of a tool's actions. A tool's actions share one module.
    usage: the command, then its positional parameters in capitals: `task status TASK_ID STATUS`. Empty for none.
        `[NOTE]` is an option whose value may also stand there, and `TASK_ID...` takes a run of ids.
    aliases: other usages, which help does not list: `task add|new`, or `cron enable enabled=true` with a value
        fixed. One that names no positional parameters has those of `usage`.
    fallbacks: aliases that hold only when the command of that name, if there is one, cannot read its arguments.
    writes: whether it takes the write lock. By default, unless the group is for reading.
    listed: whether MCP offers it. Operator actions never are.
    columns: what a person is shown of each row, or of its one result.
    edits: its command gets `--clear FIELD`.
    problem: when true of the result, the command exits 7.
    document_option: an option that names a YAML or JSON file of parameters.
    environment: parameters that default to an environment variable of the caller.
    batch: the rule that takes a set of its calls, to which the function passes a set of one.
    """

    def declare(function: Handler) -> Handler:
        tool_name, _, name = tool.partition(".")
        declared = Action(
            tool=tool_name,
            name=name or None,
            group=group,
            command=next(spellings(usage), ()),
            positional=_positional(usage),
            function=function,
            examples=examples,
            writes=not _is_for_reading(group) if writes is None else writes,
            listed=listed and group != OPERATOR,
            columns=tuple(columns.split()),
            edits=edits,
            problem=problem,
            document_option=document_option,
            environment=environment or {},
            batch=batch,
        )
        TOOLS.setdefault(tool_name, {})[declared.name] = declared
        usages = list(_usages(declared, usage, declared.description, examples, (usage, *aliases)))
        for one in shortcuts:
            usages += _usages(declared, one.usage, one.summary, (one.example,), (one.usage, *one.aliases))
        for way in usages:
            assert way.command not in COMMANDS, f"Two actions declare `{' '.join(way.command)}`"
            COMMANDS[way.command] = way
        for fallback in fallbacks:
            for way in _usages(declared, usage or fallback, "", examples, [fallback]):
                FALLBACKS.setdefault(way.command, []).append(way)
        return function

    return declare
