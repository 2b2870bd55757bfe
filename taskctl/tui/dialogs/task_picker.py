"""Finding a task by its words or its number."""

from collections.abc import Collection

from rich.text import Text

from taskctl.formats.jsonio import Json
from taskctl.tui.api import Api
from taskctl.tui.dialogs.picker import SearchPicker
from taskctl.tui.task_text import ROW_FIELDS, brief

_MOST_SHOWN = 30


def task_picker(api: Api, heading: str, without: Collection[int] = (), **first: object) -> SearchPicker[Json]:
    """Until something is typed it lists the open tasks, or those that the filters `first` give."""

    async def find(typed: str) -> tuple[list[tuple[Text, Json]], bool]:
        question = {"query": typed} if typed else {"status": "open"} | first
        page = await api.call("task_query.list", **question, fields=ROW_FIELDS, limit=_MOST_SHOWN)
        return [(brief(it), it) for it in page["items"] if it["id"] not in without], page["next_offset"] is not None

    return SearchPicker(heading, find)
