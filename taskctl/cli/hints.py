"""What to tell someone who guessed a command or an option wrongly."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from taskctl.cli import aliases
from taskctl.cli.aliases import Path
from taskctl.cli.groups import listed_paths, other_names
from taskctl.cli.invocation import MistypedCommand, Misuse
from taskctl.cli.nouns import NOUNS
from taskctl.tools.catalog import all_usages
from taskctl.tools.declaration import COMMANDS

# High enough that a word is matched for being a slip of the keys, not for sharing a few letters.
_LIKENESS = 0.75
# What people look for as a command, and where it is instead.
_ELSEWHERE = {
    "notify notification": "Alerts go by [transports.human] in config.toml. See: taskctl config path",
    "send tell": 'To tell an agent something, comment on its task: taskctl task comment ID "TEXT"',
    "stop down kill restart": (
        "`taskctl pause` stops new work, and `taskctl task cancel ID` stops a task. "
        "Stop `taskctl up` with Ctrl+C, or its service with `taskctl service uninstall`."
    ),
    "run": "For a task's runs: `taskctl task runs ID` and `taskctl task logs ID`. To run an agent: `taskctl work`.",
    "unset": "Give the setting its default with `taskctl config set KEY VALUE`; `none` turns a time off.",
    "login auth": "Set TASKCTL_SERVER and TASKCTL_TOKEN. `taskctl token create AGENT` makes a token.",
}


def unknown_command(group: Path, args: list[str]) -> Misuse:
    word = args[0][:100].lower()
    message = f"There is no command `{' '.join((*group, args[0][:100]))}`"
    meanings = {path: path for path in listed_paths()} | other_names()
    # Its command alone would do something else.
    meanings |= {
        usage.command: usage.command
        for usage in all_usages()
        if usage.fixed != COMMANDS.get(usage.stands_for, usage).fixed
    }

    def suggestion(found: list[Path]) -> str:
        choices = [f"`taskctl {' '.join(path)}`" for path in dict.fromkeys(meanings.get(it, it) for it in found)]
        return f"Did you mean {' or '.join(choices[:4])}?"

    if group == ("service",) and word in ("status", "logs", "start", "stop", "restart"):
        systemd = "journalctl --user -u taskctl" if word == "logs" else f"systemctl --user {word} taskctl"
        return MistypedCommand(message, f"Ask systemd: {systemd}")
    if advice := next((advice for words, advice in _ELSEWHERE.items() if word in words.split()), None):
        return MistypedCommand(message, advice)
    if near := _near(word, group, meanings):
        return MistypedCommand(message, suggestion(near))
    elsewhere = [path for path in meanings if path[-1] == word]
    # Under a noun, another noun's verb of the same name is seldom what was meant.
    if found := [path for path in elsewhere if not group or path[:-1] in (("task",), ())]:
        return MistypedCommand(message, suggestion(found))
    own = sorted(path[-1] for path in listed_paths() if path[:-1] == group)
    return Misuse(message, f"Use one of: {', '.join(own)}." if group else "See: taskctl --help")


def _near(word: str, group: Path, meanings: Mapping[Path, Path]) -> list[Path]:
    spellings: dict[str, Path] = {} if group else {noun: (noun,) for noun in NOUNS}
    # At the top, a task's verbs work too.
    for under in (group, group or ("task",)):
        here = [path for path in meanings if path[:-1] == under]
        for spelling, path in [(it[-1], it) for it in here] + [
            (v, it) for it in here for v in aliases.verbs_like(it[-1])
        ]:
            spellings.setdefault(spelling, path)
    return [spellings[name] for name in _closest(word, list(spellings))]


def _closest(word: str, names: list[str]) -> list[str]:
    started = [name for name in names if name.startswith(word)] if len(word.strip("-")) > 1 else []
    within = [part for part in re.split("[-_:]", word) if part in names]
    return started or within or get_close_matches(word, names, n=2, cutoff=_LIKENESS)


def unknown_option(ctx: Any, typed: str, meanings: Mapping[str, str | None]) -> Misuse:
    """`meanings` gives the command's own option for each spelling, where it has one."""
    options = {spelling.lstrip("-"): flag for spelling, flag in meanings.items() if flag and len(spelling) > 2}
    near = dict.fromkeys(options[name] for name in _closest(typed[:100].lstrip("-").lower(), list(options)))
    own = [one for one in ctx.command.params if one.param_type_name == "option" and one.expose_value]
    flags = [next((it for it in one.opts if len(it) > 2), one.opts[0]) for one in own if "__" not in one.name]
    if near:
        hint = f"Did you mean {' or '.join(list(near)[:3])}?"
    elif " " in typed:
        hint = "Put -- before text that starts with a dash."
    else:
        hint = f"Its options are: {', '.join(flags)}." if flags else example_of(ctx.command)
    return Misuse(f"`{ctx.command_path}` has no option {typed[:100]}", hint)


def example_of(command: Any) -> str:
    text = f"{command.help}\n{command.epilog}" if command else ""
    found = re.search(r"^Examples?:\s+(.*)", text, re.MULTILINE)
    return f"For example: {found[1]}" if found else "See: taskctl --help"
