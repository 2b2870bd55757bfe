"""A command's arguments, put into the one form that Click is given: its own options, then its positional words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

from typer.core import TyperCommand

from taskctl.cli.aliases import is_id
from taskctl.cli.invocation import Misuse

_PROSE = "--content --reason --note --message --next-action --description"
_ASSIGNEE = "--assigned-to-agent --assigned-to --to-agent --recipient --agentId"
# An option that a command lacks stands for the first of these that it has. Positional parameters count.
_SAME_OPTIONS = {
    "-m --message --msg --note --notes --reason --why --comment --text --content": _PROSE,
    "--answer --reply --response --question --resolution --feedback --result --context": _PROSE,
    "--summary": f"--done {_PROSE}",
    "-b --body --desc --details": f"--description {_PROSE}",
    "-F --body-file": "--description-file --content-file --note-file --reason-file",
    "-f --file --from-file": "--file --task-file --follow",
    "--prompt": "--message --instructions",
    "--name --subject": "--title",
    "--id": "--escalation-id --webhook-log-id --task-id --task-ids",
    "--task --task-id": "--task-id --task-ids",
    "--escalation": "--escalation-id",
    "-l --label --labels --tags": "--tag",
    "--type --kind": "--category",
    "--prio --pri": "--priority",
    "--state": "--status",
    "-a --assign --assignee --assign-to --assigned --assigned-to --owner --to --for --user": _ASSIGNEE,
    "--agent --agent-id": "--agent --assigned-to-agent --author",
    "--author --by": "--author --from-agent",
    "--after --blocked-by --depends-on --depends --dep --deps --on --needs --prerequisite": (
        "--depends-on --depends-on-task-id"
    ),
    "--due --deadline --due-date --due-at": "--deadline",
    "--defer --defer-until --start-after --start-at --scheduled --snooze": "--not-before",
    "--parent-id --parent-task --subtask-of --epic": "--parent",
    "--require --capability --capabilities --cap --caps --skill --skills": "--capability --requires",
    "--time --duration --spent --time-spent --mins": "--minutes",
    "-S --search --grep --filter --match": "--query",
    "-L --max --count --last --tail --top": "--limit --count --usd",
    "-A": "--all",
    "-r --reverse": "--descending",
    "--sort-by --order-by --order": "--sort",
    "--group-by --group": "--by",
    "--since --from": "--since",
    "--cron --schedule --every --expr": "--schedule --expr",
    "--tz --timezone": "--tz",
    "--concurrency --parallel --jobs --workers --capacity --max-concurrent --max-tasks": "--concurrency --slots",
    "--recursive --children --subtasks --with-subtasks --include-subtasks": "--cascade",
    "-w --watch": "--follow",
    "--dryrun --preview": "--dry-run",
    "--choice --choices --options": "--option",
    "--usd --cost --cost-usd --amount --dollars --max-usd --limit": "--usd --cost-usd",
    "--period": "--per",
    "--columns": "--fields",
}
_MEANINGS = {typed: meant.split() for spellings, meant in _SAME_OPTIONS.items() for typed in spellings.split()}
# These act for their caller and for nobody else, so `--agent` can only mean `--as`.
_FOR_THE_CALLER = ("inbox", "prime", "work", "mcp", "whoami", "trigger")
_FORMATS = ("json", "jsonl", "csv", "table")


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
        # By parameter, the option that first gave it, and its value.
        self.given: dict[str, tuple[str, Any]] = {}

    def read(self) -> list[str]:
        while self.unread:
            token = self.unread.pop()
            if token.startswith("-") and token not in ("-", "--"):
                self._option(token)
                continue
            self.words += [token] * (token != "--")
            if token == "--" or not self.ctx.allow_interspersed_args:
                self.words += reversed(self.unread)
                break
        positional = self._positional()
        self._surplus()
        return [*self.options, "--", *positional]

    def _option(self, token: str) -> None:
        typed, equals, value = token.partition("=")
        if len(typed) > 2 and typed[1] != "-" and (flag := self._meaning(token[:2])):  # `-p1`, `-fn 5`
            if _is_switch(self.known[flag]):
                self.unread.append("-" + token[2:])
            self._add(flag, None if _is_switch(self.known[flag]) else token[2:])
        elif flag := self._meaning(typed):
            if _is_switch(self.known[flag]) and equals:
                raise Misuse(f"{typed} takes no value")
            self._add(flag, value if equals else None if _is_switch(self.known[flag]) else self._value(flag))
        elif typed in self.command.choice_flags and not equals:
            self._add(*self.command.choice_flags[typed])
        elif typed in ("-o", "--output", "--format"):
            if (name := (value if equals else self._value(typed)).lower()) not in _FORMATS:
                raise Misuse(f"There is no format {name[:60]!r}", f"Use one of: {', '.join(_FORMATS)}.")
            self._add(f"--{name}", None)
        elif not self._only_confirms(token):
            from taskctl.cli.hints import unknown_option

            raise unknown_option(self.ctx, typed, {one: self._meaning(one) for one in [*self.known, *_MEANINGS]})

    def _only_confirms(self, token: str) -> bool:
        """No command asks for confirmation, so there is none to skip."""
        deletes = self.command.name in ("delete", "remove", "deregister")
        return token in ("-y", "--yes") or (deletes and token in ("-f", "--force"))

    def _meaning(self, typed: str) -> str | None:
        if typed in self.known:
            return typed
        plain = typed.lower().replace("_", "-") if typed.startswith("--") else typed
        last_resort = ["--as"] if plain == "--agent" and self.command.name in _FOR_THE_CALLER else []
        return next((flag for flag in (plain, *_MEANINGS.get(plain, ()), *last_resort) if flag in self.known), None)

    def _value(self, flag: str) -> str:
        if flag in self.command.bare and (not self.unread or self.unread[-1].startswith("-")):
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
        slots, missing = self.command.slots, None
        for position, slot in enumerate(slots):
            if slot.name in self.given:
                named = self.given[slot.name][1]
                taken = named if isinstance(named, list) else [named]
            else:
                later = sum(other.name not in self.given for other in slots[position + 1 :])
                ids = min(len(list(takewhile(is_id, self.words))), len(self.words) - later)
                number = {"one": 1, "ids": max(1, ids), "rest": len(self.words)}[slot.takes]
                taken, self.words = self.words[:number], self.words[number:]
            if taken and missing:
                raise Misuse(f"{missing}: required", fields={missing: "required"})
            missing = missing or (None if taken else slot.name)
            found += [",".join(taken)] if taken and slot.takes == "ids" else taken
        return found

    def _surplus(self) -> None:
        trailing = [flag for flag in self.command.trailing if self.known[flag].name not in self.given]
        for word in self.words:
            name, colon, value = word.partition(":")
            if trailing:
                self._add(trailing.pop(0), word)
            elif colon and (flag := self._meaning(f"--{name}")) and self._takes_text(flag):  # `due:friday`
                self._add(flag, value)
            elif word[:1] == "+" and (flag := self._meaning("--add-tag") or self._meaning("--tag")):
                self._add(flag, word[1:])
            elif "--json" in self.options and "," in word and word.replace(",", "").isidentifier():  # `--json id,title`
                self._add("--fields", word)
            else:
                named = [self.given[slot.name][0] for slot in self.command.slots if slot.name in self.given]
                cause = f", since {named[0]} was given" if named else ""
                raise Misuse(f"Unexpected argument {word[:60]!r}{cause}. Text with spaces needs quotes")

    def _takes_text(self, flag: str) -> bool:
        return not isinstance(self.known[flag], Slot) and not _is_switch(self.known[flag])


def _is_switch(target: Any) -> bool:
    return bool(getattr(target, "is_flag", False) or getattr(target, "count", False))


def _given_twice(first: str, second: str) -> Misuse:
    message = f"{first} was given twice" if first == second else f"{first} and {second} set the same thing"
    return Misuse(f"{message}, with different values", "Give it once.")
