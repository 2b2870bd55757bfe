"""Writes taskctl/store/rows.py from the tables' models. Run it as `python -m scripts.rows`."""

from pathlib import Path

from taskctl.store.tables.agents import Agent
from taskctl.store.tables.escalations import Escalation
from taskctl.store.tables.messages import Message
from taskctl.store.tables.runs import Run
from taskctl.store.tables.tasks import Task
from taskctl.store.tables.usage import Budget

PATH = "taskctl/store/rows.py"
_HEADING = '''"""The core rows as types that mypy checks. Written from the models by `python -m scripts.rows`."""

from datetime import datetime
from typing import TypedDict
'''


def _spelled(annotation: object) -> str:
    text = annotation.__name__ if type(annotation) is type else str(annotation)
    # With Any in a row, mypy could not choose between the overloads of `Tx.get`.
    return text.replace("datetime.", "").replace("typing.Any", "object")


def row_types() -> str:
    classes = [
        f"class {model.__name__}(TypedDict):\n"
        + "".join(f"    {name.rstrip('_')}: {_spelled(kind)}\n" for name, kind in model.__annotations__.items())
        for model in (Task, Run, Agent, Escalation, Message, Budget)
    ]
    return "\n\n".join([_HEADING, *classes])


if __name__ == "__main__":
    (Path(__file__).parent.parent / PATH).write_text(row_types())
