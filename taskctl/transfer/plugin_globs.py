"""The plugin's globs, which are minimatch's, as rules with RE2 patterns."""

import re

from taskctl.formats.jsonio import Json

_MOST_CHOICES = 200
_BRACES = re.compile(r"(?<![\\$])\{(?:([^{}]*,[^{}]*)|(-?\d{1,9})\.\.(-?\d{1,9})|([a-zA-Z])\.\.([a-zA-Z]))\}")
_TOKEN = re.compile(r"\\.|[@?+*]\(|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]])*\]|\*(?:\*(?!\())*|.", re.DOTALL)
# A wildcard never matches the dot at the start of a name.
_NAME = "[^/.][^/]*"


def glob_rules(path: str, glob: str) -> list[Json]:
    """Raises ValueError for a glob that has no translation."""
    if not re.search(r"[*?\[{(\\]|^[!#]", glob):
        return [{"path": path, "op": "glob", "value": glob}]
    if glob.startswith("#"):
        raise ValueError("the plugin takes a glob that starts with # for a comment, which matches nothing")
    wanted = glob.lstrip("!")
    is_negated = (len(glob) - len(wanted)) % 2 == 1
    if "!(" not in wanted:
        if is_negated:
            return [{"path": path, "op": "exists"}, _rule(path, "not_regex", wanted)]
        return [_rule(path, "regex", wanted)]
    if is_negated or not (parts := re.fullmatch(r"([^*?\[{(\\]*)!\(([^()]*)\)([^(]*)", wanted)):
        raise ValueError("!(…) is translated only once in a glob, after plain text")
    before, excluded, after = parts.groups()
    return [_rule(path, "regex", f"{before}*{after}"), _rule(path, "not_regex", f"{before}@({excluded}){after}")]


def _rule(path: str, op: str, glob: str) -> Json:
    choices = "|".join(dict.fromkeys(map(_pattern, _expanded(glob))))
    return {"path": path, "op": op, "value": f"^(?:{choices})/*$"}


def _expanded(glob: str) -> list[str]:
    done, waiting = [], [glob]
    while waiting:
        if not (braces := _BRACES.search(text := waiting.pop(0))):
            done.append(text)
            continue
        waiting += [text[: braces.start()] + choice + text[braces.end() :] for choice in _choices(*braces.groups())]
        if len(done) + len(waiting) > _MOST_CHOICES:
            raise ValueError(f"its braces give over {_MOST_CHOICES} choices")
    if any(re.search(r"\{[^{}]*\.\.[^{}]*\}", text) for text in done):
        raise ValueError("a range with a step is not translated")
    return done


def _choices(listed: str | None, start: str | None, end: str, first_letter: str, last_letter: str) -> list[str]:
    if listed is not None:
        return listed.split(",")
    low, high = sorted((int(start), int(end)) if start else (ord(first_letter), ord(last_letter)))
    numbers = range(low, high + 1)[: _MOST_CHOICES + 1]
    if not start:
        return list(map(chr, numbers))
    width = max(len(start), len(end)) if re.search(r"\b0\d", f"{start} {end}") else 0
    return [str(number).zfill(width) for number in numbers]


def _pattern(glob: str) -> str:
    *folders, last = re.split("/+", glob)
    pattern = "".join(f"(?:{_NAME}/|/)*" if name == "**" else f"{_name(name)}/+" for name in folders)
    return pattern + (f"(?:{_NAME}|/)*" if last == "**" else _name(last))


def _name(glob: str) -> str:
    tokens, pattern, repeats = _TOKEN.findall(glob), "", []
    for position, token in enumerate(tokens):
        if re.fullmatch(r"[@?+*]\(", token):
            pattern += "(?:"
            repeats.append(token[0].strip("@"))
        elif repeats and token in "|)":
            pattern += "|" if token == "|" else ")" + repeats.pop()
        elif token[0] == "*" and position == 0:
            pattern += _NAME if tokens[1:2] in ([], ["."]) else f"(?:{_NAME})?"
        elif token[0] in "*?":
            pattern += "[^/]*" if token != "?" else "[^/]" if position else "[^/.]"
        elif token[0] == "[" and token[1:]:
            pattern += re.sub(r"^\[[!^](.*)\]$", r"[^\1/]" if position else r"[^\1/.]", token)
        else:
            pattern += re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", token[-1])
    if repeats:
        raise ValueError("it has a ( with no )")
    return pattern
