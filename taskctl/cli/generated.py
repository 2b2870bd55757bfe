"""Turns a declared action into a Typer function."""

import inspect
import os
import re
from collections.abc import Callable, Iterator
from types import MappingProxyType
from typing import Annotated, Any

import typer

from taskctl.cli.arguments import Command
from taskctl.cli.names import with_names_resolved
from taskctl.cli.output import call_and_show
from taskctl.config.host import load_config
from taskctl.errors import Invalid, did_you_mean
from taskctl.formats.jsonio import Json, loads
from taskctl.tools.declaration import Action, Usage
from taskctl.tools.parameters import Parameter, parameters_of

_METAVARS = {"number": "N", "time": "TIME", "json": "JSON", "list": "A,B", "choice": "CHOICE"}
_READ_FROM_FILES = ("long_text", "json")
_STDIN = "-"
# Help lists these last.
_SELDOM_TYPED = ("if_version", "versions", "agent_id", "run_id", "default_project")
# What else names the subject of a command, by its noun and parameter.
_SUBJECT_FLAGS: dict[tuple[str, str], tuple[str, ...]] = {
    ("task", "id"): ("--task", "--task-id"),
    ("agent", "agent_id"): ("--id", "--name"),
}
_SUBJECT_FLAGS["task", "not_before"] = ("--until",)


def function_for(usage: Usage) -> tuple[Callable[..., None], Json]:
    """The function, and its command's settings.

    Values reach the input model as typed, so that they are forgiven and refused alike on every face.
    """
    action = usage.action
    by_name = {one.name: one for one in parameters_of(action.model) if one.name not in ("fields", *usage.fixed)}

    def command(**typed: Any) -> None:
        arguments = _arguments(action, by_name, typed)
        for name, value in usage.fixed.items():
            if setting := arguments.get(value[1:]) if value[:1] == "$" else value:
                arguments[name] = None if value == "null" else setting
        call_and_show(action, with_names_resolved(usage, arguments))

    command.__signature__ = inspect.Signature(list(_signature(usage, by_name)))  # type: ignore[attr-defined]
    command.__annotations__ = {}
    command.__doc__ = usage.summary or f"An alias of `{' '.join(usage.stands_for)}`.\n\n{action.description}"
    # \b keeps the lines from being rewrapped.
    examples = "\b\nExamples:" + "".join(f"\n  taskctl {example}" for example in usage.examples)
    return command, {"cls": _command_class(usage, by_name), "epilog": examples}


def _command_class(usage: Usage, by_name: dict[str, Parameter]) -> type[Command]:
    options = [one for one in by_name.values() if one.name not in usage.positional]

    class Declared(Command):
        slot_flags = MappingProxyType(
            {
                name: by_name[name].flags + _SUBJECT_FLAGS.get((usage.stands_for[0], name), ())
                for name in usage.positional
            }
        )
        id_runs = usage.id_runs
        trailing = tuple(by_name[name].flags[-1] for name in usage.trailing)
        bare = MappingProxyType({flag: one.bare for one in options if one.bare for flag in one.flags})
        choice_flags = MappingProxyType(
            {
                "--" + choice.replace("_", "-"): (one.flags[-1], choice)
                for one in by_name.values()
                if one.name in ("status", "priority")
                for choice in one.choices
            }
        )

    return Declared


def _signature(usage: Usage, by_name: dict[str, Parameter]) -> Iterator[inspect.Parameter]:
    action = usage.action
    for name in [
        *usage.positional,
        *sorted((it for it in by_name if it not in usage.positional), key=_SELDOM_TYPED.__contains__),
    ]:
        parameter = by_name[name]
        kind = str if name in usage.id_runs else {"switch": bool, "list": list[str]}.get(parameter.kind, str)
        shared: Json = {
            "help": _help(parameter, action),
            "show_default": False,
            "autocompletion": _completer(parameter, usage.stands_for[0]),
        }
        if name in usage.positional:
            metavar = name.upper().removesuffix("S") + "..." if name in usage.id_runs else name.upper()
            yield _keyword(name, kind, typer.Argument(metavar=metavar, **shared))
        elif parameter.kind == "switch":
            *short, full = parameter.flags
            negatable = action.edits or parameter.default is not False
            yield _keyword(name, kind, typer.Option(*short, f"{full}/--no-{full[2:]}" if negatable else full, **shared))
        else:
            metavar = "TEXT" if parameter.whole_items else _METAVARS.get(parameter.kind, "TEXT")
            yield _keyword(name, kind, typer.Option(*parameter.flags, metavar=metavar, **shared))
        if parameter.kind in _READ_FROM_FILES:
            yield _file_option(
                f"{name}__file", f"{parameter.flags[-1]}-file", f"Read {name} from a file, or - for stdin."
            )
    if action.document_option:
        yield _file_option("__document", action.document_option, "Read these parameters from YAML or JSON.")
    if action.edits:
        yield _keyword("__clear", list[str], typer.Option("--clear", metavar="FIELD", help="Empty this field."))


def _completer(parameter: Parameter, noun: str) -> Callable[[str], Any]:
    def complete(incomplete: str) -> Any:
        from taskctl.cli.completion import offers

        return parameter.choices or offers(parameter.name, noun, incomplete)

    return complete


def _keyword(name: str, kind: Any, marker: Any) -> inspect.Parameter:
    # Click lowers the case of names, and the plugin has some in camelCase.
    return inspect.Parameter(
        name.lower(), inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, marker]
    )


def _file_option(name: str, flag: str, description: str) -> inspect.Parameter:
    return _keyword(name, str, typer.Option(flag, metavar="PATH", help=description, show_default=False))


def _help(parameter: Parameter, action: Action) -> str:
    text = parameter.description + (f": {', '.join(parameter.choices)}" if parameter.choices else "")
    if parameter.required:
        return f"{text}. Required."
    if variable := action.environment.get(parameter.name):
        return f"{text}. Default: ${variable}."
    return f"{text}. Default: {parameter.default}." if parameter.default and not action.edits else f"{text}."


def _arguments(action: Action, by_name: dict[str, Parameter], typed: Json) -> Json:
    read = [key for key, parameter in by_name.items() if parameter.kind in _READ_FROM_FILES]
    sources = [typed[key.lower() + suffix] for key in read for suffix in ("", "__file")] + [typed.get("__document")]
    if sources.count(_STDIN) > 1:
        raise Invalid("Only one value can come from stdin")
    arguments = {} if typed.get("__document") is None else _document(typed["__document"])
    for name, parameter in by_name.items():
        value = _value(parameter, typed[name.lower()], typed.get(f"{name.lower()}__file"))
        if value == "":
            _check_empty(action, parameter)
        if value is not None:
            arguments[name] = value
    for name in typed.get("__clear") or ():
        parameter = _clearable(name, by_name)
        if arguments.get(parameter.name):
            raise Invalid(f"{parameter.name} was given twice: as a value and with --clear")
        arguments[parameter.name] = None if parameter.nullable else []
    return with_environment(action, arguments)


def _check_empty(action: Action, parameter: Parameter) -> None:
    """A tool would take it as not given, but in a shell it is more likely a variable that was never set."""
    name = parameter.name
    if parameter.kind not in _READ_FROM_FILES:
        raise Invalid(f"{name}: the value is empty", fields={name: "empty"})
    try:
        action.model.parse({name: ""})
    except Invalid as error:
        if fault := error.fields.get(name):
            raise Invalid(f"{name}: {fault}", fields={name: fault}) from None


def with_environment(action: Action, arguments: Json) -> Json:
    defaults = {name: os.environ[key] for name, key in action.environment.items() if os.environ.get(key)}
    if "default_project" in action.environment.keys() - defaults.keys() and (project := load_config().project_here()):
        defaults["default_project"] = project
    return defaults | arguments


def _document(path: str) -> Json:
    from taskctl.formats.documents import read_document

    document = read_document(path)
    if not isinstance(document, dict):
        raise Invalid(f"{path} should hold keys and values")
    return {"_".join(key.lower().replace("-", " ").split()): value for key, value in document.items()}


def _value(parameter: Parameter, typed: Any, path: str | None) -> Any:
    if parameter.kind == "list" and not isinstance(typed, str):
        return (typed if parameter.whole_items else ",".join(typed)) if typed else None
    if path is not None and typed is not None:
        raise Invalid(f"{parameter.name} was given twice: as a value and as a file")
    if parameter.kind in _READ_FROM_FILES and (path is not None or typed == _STDIN):
        from taskctl.formats.documents import read_text

        typed = read_text(_STDIN if path is None else path)
    if parameter.name == "metadata" and typed and (pair := re.fullmatch(r"([\w.-]+)=(.*)", typed)):
        return {pair[1]: pair[2]}
    return loads(typed, parameter.name) if parameter.kind == "json" and typed is not None else typed


def _clearable(typed: str, by_name: dict[str, Parameter]) -> Parameter:
    clearable = {name: one for name, one in by_name.items() if one.nullable or one.kind == "list"}
    for parameter in clearable.values():
        if "--" + typed.replace("_", "-") in parameter.flags:
            return parameter
    raise Invalid(f"--clear: {typed!r} cannot be emptied", did_you_mean(typed, clearable))
