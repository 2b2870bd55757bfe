"""A tool's complaints, in the words that the form uses."""

import re
from collections.abc import Iterable

from taskctl.errors import TaskctlError
from taskctl.tools.parameters import Parameter
from taskctl.tui import formatting as fmt

_PLAINER = {
    r"^required$": "this is required",
    r"should be a valid integer.*": "should be a whole number",
    r"should be a valid number.*": "should be a number",
    r"should be a valid dictionary.*": 'should be an object, such as {"name": "value"}',
    r"^(?:String|List|Value) should": "should",
    r"should be greater than or equal to": "should be at least",
    r"should be less than or equal to": "should be at most",
}


def in_plain_words(text: str, parameters: Iterable[Parameter]) -> str:
    """Parameters' names become their labels, except within quotes, where they are the person's own text."""
    for pattern, plain in _PLAINER.items():
        text = re.sub(pattern, plain, text)
    labels = {it.name: fmt.label(it.name).lower() for it in parameters}
    return re.sub(r"""'[^']*'|"[^"]*"|\{\{.*?\}\}|(?<![\w-])\w+""", lambda it: labels.get(it[0], it[0]), text)


def faults_by_field(error: TaskctlError) -> dict[str, str]:
    """Some tools name the field only at the start of their message."""
    name, colon, reason = error.message.partition(": ")
    places = error.fields or ({name: f"{reason}. {error.hint or ''}".strip()} if colon and name.isidentifier() else {})
    faults = {}
    for place, reason in places.items():
        name, _, within = place.partition(".")
        faults[name] = f"{within}: {reason}" if within else reason
    return faults
