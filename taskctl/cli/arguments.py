"""A command's arguments, put into the one form that Click is given: its own options, then its positional words."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from shutil import which
from typing import Any

from typer.core import TyperCommand

from taskctl.cli.aliases import is_id
from taskctl.cli.invocation import Misuse, current
from taskctl.cli.option_names import (
    MEANINGS,
    MEANINGS_IN_AN_EDIT,
    VALUE_DECIDES,
    WITH_A_VALUE,
    is_needless,
    respellings,
)
from taskctl.formats.times import parse_span

# These act for their caller and for nobody else, so `--agent` can only mean `--as`.
_FOR_THE_CALLER = ("inbox", "prime", "work", "mcp", "whoami", "trigger", "accept", "reject")
_FORMATS = ("json", "jsonl", "csv", "table")
# Positional text that may be typed without quotes, as in `task add Fix the login`.
_PHRASES = ("title", "query", "content")


@dataclass(frozen=True)
class Slot:
    """A positional parameter."""

    name: str
    # The options that may give it instead.
    flags: tuple[str, ...]
    # one, ids (a run of them) or rest.
    takes: str = "one"


class Command(TyperCommand):
    # What Click's own parameters cannot say. Declared commands fill these in.
    slot_flags: Mapping[str, Sequence[str]] = {}
    id_runs: Sequence[str] = ()
    # Options whose values may instead follow the positional words.
    trailing: Sequence[str] = ()
    # What an option means when no value follows it.
    bare: Mapping[str, str] = {}
    # The option and value that `--blocked` or `--urgent` stands for.
    choice_flags: Mapping[str, tuple[str, str]] = {}

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if ctx.resilient_parsing else _Reader(self, ctx, args).read())

    @cached_property
    def slots(self) -> list[Slot]:
        return [
            Slot(
                one.name,
                (*self.slot_flags.get(one.name, ()), "--" + one.name.replace("_", "-")),
                "ids" if one.name in self.id_runs else "rest" if one.nargs == -1 else "one",
            )
            for one in self.params
            if one.param_type_name == "argument"
        ]


class _Reader:
    def __init__(self, command: Command, ctx: Any, args: list[str]) -> None:
        self.command, self.ctx = command, ctx
        self.unread = args[::-1]
        self.known: dict[str, Any] = {flag: slot for slot in command.slots for flag in slot.flags}
        for one in command.get_params(ctx):
            if one.param_type_name == "option":
                self.known |= dict.fromkeys([*one.opts, *one.secondary_opts], one)
        self.options: list[str] = []
        self.words: list[str] = []
        self.leading_words = len(list(takewhile(lambda token: not token.startswith("-"), args)))
        # By parameter, the option that first gave it, and its value.
        self.given: dict[str, tuple[str, Any]] = {}

    def read(self) -> list[str]:
        while self.unread:
            token = self.unread.pop()
            if token.startswith("-") and token not in ("-", "--"):
                self._option(token)
                continue
            if self._is_the_workers_name(token):
                self._add("--as", token)
                continue
            self.words += [token] * (token != "--")
            if token == "--" or not self.ctx.allow_interspersed_args:
                self.words += reversed(self.unread)
                break
        positional = self._positional()
        self._surplus()
        return [*self.options, "--", *positional]

    def _is_the_workers_name(self, word: str) -> bool:
        """As in `work coder --runner claude`, where no program is called coder."""
        if self.command.name != "work" or not word.isidentifier() or "global_as" in self.given:
            return False
        return bool(self.unread) and (self.unread[-1] == "--" or self.unread[-1] in self.known) and not which(word)

    def _option(self, token: str) -> None:
        typed, equals, value = token.partition("=")
        if "--remove-tag" in self.known and re.fullmatch(r"-[a-z][a-z-]+", token):  # Taskwarrior's `-bug`
            if token[:2] in self.known:
                choices = f"{token[:2]} {token[2:]}, or --remove-tag {token[1:]}"
                raise Misuse(f"{token[:60]} could be an option or a tag", f"Write {choices}.")
            self._add("--remove-tag", token[1:])
        elif self.command.name == "work" and typed in ("--command", "--cmd", "--exec", "--program"):
            self.words += shlex.split(value if equals else self._value(typed))
        elif len(typed) > 2 and typed[1] != "-" and (flag := self._meaning(token[:2])):  # `-p1`, `-fn 5`
            if _is_switch(self.known[flag]):
                self.unread.append("-" + token[2:])
            self._add(flag, None if _is_switch(self.known[flag]) else token[2:])
        elif self._respelt(typed, value if equals else None):
            pass
        elif typed == "--quiet" or (typed == "-q" and not (self._meaning(typed) and self._value_follows())):
            current().only_ids = True
        elif typed == "--count" and "--total" in self.known and not self._value_follows():
            self._add("--total", None)
        elif typed == "--needs-review" and "--reviewer" in self.known:
            self._add(*(("--status", "review") if self.command.name == "list" else ("--reviewer", "human")))
        elif flag := self._meaning(typed):
            if _is_switch(self.known[flag]) and equals:
                raise Misuse(f"{typed} takes no value")
            self._add(flag, value if equals else None if _is_switch(self.known[flag]) else self._value(flag))
        elif typed in self.command.choice_flags and not equals:
            self._add(*self.command.choice_flags[typed])
        elif typed in WITH_A_VALUE and not equals and (flag := self._meaning(WITH_A_VALUE[typed][0])):
            self._add(flag, WITH_A_VALUE[typed][1])
        elif typed in ("-o", "--output", "--format"):
            if (name := (value if equals else self._value(typed)).lower()) not in _FORMATS:
                raise Misuse(f"There is no format {name[:60]!r}", f"Use one of: {', '.join(_FORMATS)}.")
            self._add(f"--{name}", None)
        elif not is_needless(token, self.command.name):
            from taskctl.cli.hints import unknown_option

            raise unknown_option(self.ctx, typed, {one: self._meaning(one) for one in [*self.known, *MEANINGS]})

    def _value_follows(self) -> bool:
        return bool(self.unread) and not self.unread[-1].startswith("-")

    def _respelt(self, typed: str, attached: str | None) -> bool:
        """Whether it was an option such as `--last`, which is a count or a time according to its value."""
        is_own = typed in self.known and typed != "--sort"
        if is_own or not VALUE_DECIDES.fullmatch(typed) or (attached is None and not self.unread):
            return False
        value = self.unread[-1] if attached is None else attached
        for options in () if value.startswith("--") else respellings(typed, value):
            if all(self._meaning(flag) for flag, _ in options):
                if attached is None:
                    self.unread.pop()
                for flag, setting in options:
                    self._add(str(self._meaning(flag)), setting)
                return True
        return False

    def _meaning(self, typed: str) -> str | None:
        if typed in self.known:
            return typed
        plain = typed.lower().replace("_", "-") if typed.startswith("--") else typed
        last_resort = ["--as"] if plain == "--agent" and self.command.name in _FOR_THE_CALLER else []
        meanings = MEANINGS_IN_AN_EDIT if self.command.name == "update" else MEANINGS
        return next((flag for flag in (plain, *meanings.get(plain, ()), *last_resort) if flag in self.known), None)

    def _value(self, flag: str) -> str:
        if flag in self.command.bare and not self._value_follows():
            return self.command.bare[flag]
        if not self.unread:
            raise Misuse(f"{flag} needs a value")
        return self.unread.pop()

    def _add(self, flag: str, value: str | None) -> None:
        target = self.known[flag]
        if isinstance(target, Slot) and target.takes != "one":
            self.given.setdefault(target.name, (flag, []))[1].append(value)
            return
        setting = flag in target.opts if value is None else value
        first_flag, first_setting = self.given.setdefault(target.name, (flag, setting))
        if setting != first_setting and not getattr(target, "multiple", False):
            raise _given_twice(first_flag, flag)
        if not isinstance(target, Slot):
            self.options += [flag] if value is None else [flag, value]

    def _positional(self) -> list[str]:
        """Takes them from `words`, around those that were given as options."""
        found: list[str] = []
        slots, missing, typed_words = self.command.slots, None, len(self.words)
        for position, slot in enumerate(slots):
            if slot.name in self.given:
                named = self.given[slot.name][1]
                taken = named if isinstance(named, list) else [named]
            else:
                if slot.name == "title":
                    self._put_attributes_last(self.leading_words - (typed_words - len(self.words)))
                later = sum(other.name not in self.given for other in slots[position + 1 :])
                ids = min(len(list(takewhile(is_id, self.words))), len(self.words) - later)
                number = {"one": 1, "ids": max(1, ids), "rest": len(self.words)}[slot.takes]
                taken, self.words = self.words[:number], self.words[number:]
                if slot.name in _PHRASES and slot is slots[-1] and len(taken) == 1:
                    taken = [self._phrase(taken[0], self.leading_words - (typed_words - len(self.words)))]
            if taken and missing:
                raise Misuse(f"{missing}: required", fields={missing: "required"})
            missing = missing or (None if taken else slot.name)
            found += [",".join(taken)] if taken and slot.takes == "ids" else taken
        return found

    def _put_attributes_last(self, most: int) -> None:
        """As in `task add +bug Fix the login`, so that the title does not start with one."""
        if most > 1:
            self.words[:most] = sorted(self.words[:most], key=lambda it: " " not in it and bool(self._attribute(it)))

    def _phrase(self, first: str, most: int) -> str:
        """Only words before any option, since a later one may be the rest of that option's unquoted value."""
        plain = [word for word in self.words[: max(most, 0)] if not self._attribute(word)]
        if any(" " in word for word in (first, *plain)):
            return first
        for word in plain:
            self.words.remove(word)
        return " ".join([first, *plain])

    def _attribute(self, word: str) -> tuple[str, str] | None:
        """Taskwarrior's `due:friday` and `+bug`."""
        name, colon, value = word.partition(":")
        if colon and value and (flag := self._meaning(f"--{name}")) and self._takes_text(flag):
            return flag, value
        tags = self._meaning("--add-tag") or self._meaning("--tag")
        return (tags, word[1:]) if tags and word[:1] == "+" and word[1:2].isalpha() else None

    def _surplus(self) -> None:
        trailing = [flag for flag in self.command.trailing if self.known[flag].name not in self.given]
        is_list = self.command.name == "list"
        words = iter(self.words)
        for word in words:
            if attribute := None if " " in word and trailing else self._attribute(word):
                self._add(*attribute)
            elif word[:1].isdigit() and parse_span(word) and "--minutes" in self.known:  # `worklog add 7 30m`
                self._add("--minutes", word)
            elif trailing:
                self._add(trailing.pop(0), word)
            elif self.command.name == "update" and self._names_a_field(word):  # `task set 7 priority high`
                self._add(str(self._meaning(f"--{word}")), next(words))
            elif self.command.name == "heartbeat" and is_id(word):
                pass  # It renews every claim of the caller.
            elif (parse_span(word) or word in ("today", "yesterday")) and "--since" in self.known:  # `report 12h`
                self._add("--since", word)
            elif is_list and (choice := self.command.choice_flags.get("--" + word.replace("_", "-"))):
                self._add(*choice)
            elif is_id(word) and self.command.name in ("list", "report") and "--task" in self.known:  # `worklog list 7`
                self._add("--task", word)
            elif self.command.name in ("inbox", "prime") and not self.given:
                self._add("--as", word)
            elif "--json" in self.options and "," in word and word.replace(",", "").isidentifier():  # `--json id,title`
                self._add("--fields", word)
            else:
                named = [self.given[slot.name][0] for slot in self.command.slots if slot.name in self.given]
                cause = f", since {named[0]} was given" if named else ""
                raise Misuse(f"Unexpected argument {word[:60]!r}{cause}. Text with spaces needs quotes")

    def _names_a_field(self, word: str) -> bool:
        flag = self._meaning(f"--{word}")
        return bool(flag and self._takes_text(flag)) and word not in self.words[-1:]

    def _takes_text(self, flag: str) -> bool:
        return not isinstance(self.known[flag], Slot) and not _is_switch(self.known[flag])


def _is_switch(target: Any) -> bool:
    return bool(getattr(target, "is_flag", False) or getattr(target, "count", False))


def _given_twice(first: str, second: str) -> Misuse:
    message = f"{first} was given twice" if first == second else f"{first} and {second} set the same thing"
    return Misuse(f"{message}, with different values", "Give it once.")
