"""Which command is meant: the habits of gh, beads, Taskwarrior and kubectl that hold for every command.

An alias of one command is declared with that command.
"""

from collections.abc import Callable, Iterator
from itertools import takewhile

from taskctl.cli.nouns import NOUNS

Path = tuple[str, ...]

_OTHER_NOUNS = {
    "task": "issue ticket todo",
    "dep": "dependency dependencies",
    "worklog": "time work-log",
    "escalation": "question alert",
    "rule": "escalation-rule",
    "contradiction": "conflict",
    "cron": "schedule job",
    "template": "recurring task-template",
    "webhook": "hook",
    "webhook-source": "source",
    "message": "outbox",
    "config": "setting",
    "permission": "perm",
    "db": "database",
    "project": "repo",
    "usage": "cost spend spending",
}
_NOUN_OF = {word: noun for noun in NOUNS for word in (noun, *_OTHER_NOUNS.get(noun, "").split())}
# A verb that a noun lacks stands for the first of its row that the noun has.
_SAME_VERBS = [
    row.split()
    for row in (
        "list ls",
        "get show view describe inspect info details",
        "create add new register",
        "update set edit modify mod change configure",
        "delete remove rm del deregister unregister",
    )
]
# These commands need no verb, and may be given one.
_IMPLIED_VERBS: dict[str, tuple[str, ...]] = dict.fromkeys(("work", "worker", "serve", "server"), ("start", "run"))
_IMPLIED_VERBS |= {"backup": ("create", "save"), "export": ("tasks", "board", "all"), "report": ("morning", "daily")}
_VERDICTS = {"--approve": "approve", "--request-changes": "reject", "--reject": "reject"}
# By a file's ending. JSON could come from several systems.
_IMPORTERS = {"csv": ("import", "csv"), "tsv": ("import", "csv"), "db": ("import", "board")}
_IMPORTERS |= {"yaml": ("task", "plan"), "yml": ("task", "plan")}


def resolve(words: list[str], exists: Callable[[Path], bool]) -> tuple[Path, list[str]] | None:
    """The command that the words name, and its arguments."""
    return next(((path, rest) for path, rest in readings(words) if exists(path)), None)


def noun_of(word: str) -> str | None:
    return _NOUN_OF.get(word) or _NOUN_OF.get(word.removesuffix("s"))


def is_id(word: str) -> bool:
    return all(part.strip().removeprefix("#").isdecimal() for part in word.split(","))


def verbs_like(verb: str) -> list[str]:
    return list(dict.fromkeys([verb, *(other for row in _SAME_VERBS if verb in row for other in row)]))


def readings(words: list[str]) -> Iterator[tuple[Path, list[str]]]:
    """The likeliest first."""
    first, second = _plain(words[0]), _plain(words[1]) if words[1:] else ""
    if second in _IMPLIED_VERBS.get(first, ()):
        yield (first,), words[2:]
    if (first, second) == ("backup", "restore"):
        yield ("import", "board"), words[2:]
    if first in ("review", "pr") and second.isalpha():  # `review approve 7`
        yield from ((path, words[2:]) for verb in verbs_like(second) for path in (("review", verb), ("task", verb)))
    if noun := noun_of(first):
        yield from _under(noun, words[1:], is_plural=first.endswith("s"))
        return
    if noun := noun_of(second):  # `list agents`, `get task 7`
        if second.endswith("s") and "get" in verbs_like(first) and (not words[2:] or words[2].startswith("-")):
            yield (noun, "list"), words[2:]
        yield from (((noun, verb), words[2:]) for verb in verbs_like(first))
    if first == "status" and words[1:] and is_id(words[1]):
        yield ("task", "status"), words[1:]
    yield (first,), words[1:]
    yield from (((first, verb), words[2:]) for verb in verbs_like(second))  # `review list`
    if first in ("start", "stop", "restart", "kill") and not any(map(is_id, words)):  # Of the fleet, then.
        yield from [(("up",), words[1:])] * (first == "start")
    else:
        yield from _under("task", words)


def _under(noun: str, words: list[str], is_plural: bool = False) -> Iterator[tuple[Path, list[str]]]:
    if not words or words[0].startswith("-"):  # `agents`, `usage --by task`
        if noun == "import" and words[1:] and words[0] in ("--format", "--from", "--source", "--type"):
            yield (noun, words[1].lower()), words[2:]
        if {"--help", "-h"}.isdisjoint(words):
            yield (noun,), words
            if is_plural or words or noun in ("usage", "budget"):
                yield (noun, "list"), words
        return
    if noun == "import" and (path := _IMPORTERS.get(words[0].lower().rpartition(".")[2])) and "." in words[0]:
        yield path, words
    ids = list(takewhile(is_id, words))  # `task 7 done`
    verb, *rest = words[len(ids) :] or [""]
    verb = _plain(verb)
    if noun == "task" and verb in ("subtask", "add-subtask") and (named := [*ids, *rest][rest[:1] == ["add"] :]):
        yield ("task", "create"), ["--parent", *named] if is_id(named[0]) else named
    if noun == "task" and "create" in verbs_like(verb) and rest[:1] in (["-f"], ["--file"], ["--from-file"]):
        yield from [(("task", "plan"), rest[1:])] * any(word.endswith((".yaml", ".yml", ".json")) for word in rest[1:2])
    if (noun, verb) == ("task", "import") and rest and rest[0].lower().endswith((".csv", ".tsv")):
        yield ("import", "csv"), rest
    if verb == "review" and len(verdicts := _VERDICTS.keys() & rest) == 1:  # gh's `review 7 --approve`
        yield (noun, _VERDICTS[min(verdicts)]), [*ids, *(word for word in rest if word not in verdicts)]
    if rest and rest[0] in ("add", "remove", "rm", "list"):  # `task tag add 7 bug`
        yield from (((noun, verb, one), [*ids, *rest[1:]]) for one in verbs_like(rest[0]))
    yield from (((noun, one), [*ids, *rest]) for one in verbs_like(verb))
    # `webhook source list`, `task dep add 8 7`
    if inner := noun_of(f"{noun}-{verb}") or (noun == "task" and noun_of(verb)):
        yield from _under(inner, [*ids, *rest], verb.endswith("s"))
    if ids:  # `task 7`
        yield from ((path, words) for path in ((noun,), (noun, "get"), (noun, "list")))
    else:
        yield (noun,), words


def _plain(word: str) -> str:
    return word[:100].lower().replace("_", "-")
