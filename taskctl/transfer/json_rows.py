"""A tracker's JSON as a sheet, with a row for each task and a column for each path of the tracker's description.

A path is keys with dots between. It goes through every item of a list, and from an id to the object of the document
that has that id. `comments.date+author.name+text` gives three values for each comment.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from taskctl.errors import Invalid
from taskctl.formats.jsonio import Json
from taskctl.transfer.columns import columns_of, recognise
from taskctl.transfer.json_objects import converted
from taskctl.transfer.report import Report
from taskctl.transfer.spool import Spool
from taskctl.transfer.trackers import JSON_TRACKERS, SPREADSHEET

_SUBTASKS = "subtasks"


class JsonSheet:
    unit = "item"

    def __init__(self, spool: Spool, chosen: Mapping[str, str]) -> None:
        self.spool = spool
        first = next(self._documents(), None)
        self.tracker = recognise(first or (), JSON_TRACKERS)
        if self.tracker is SPREADSHEET:
            raise Invalid(
                f"{spool.name} is JSON, but holds no tasks as Trello, Asana or GitHub export them",
                "See also: taskctl import beads, taskctl import taskwarrior, taskctl task plan",
            )
        described = [path for paths in self.tracker.headings.values() for path in paths.split(", ")]
        self.columns = columns_of(list(dict.fromkeys([*described, *chosen])), self.tracker, chosen)

    def rows(self, stage: str, report: Report) -> Iterator[tuple[int, list[str]]]:
        seen_keys = {_SUBTASKS, *(column.heading.partition(".")[0] for column in self.columns)}
        for number, (task, by_id) in enumerate(self._tasks(), 1):
            for key in [key for key, value in task.items() if value and key not in seen_keys]:
                seen_keys.add(key)
                report.skipped("We have no field for this key. To keep it: --map KEY=extra", key)
            yield number, [_cell(task, column.heading, column.field == "comments", by_id) for column in self.columns]

    def _documents(self) -> Iterator[Json]:
        return converted(self.spool, lambda _where, document: document)

    def _tasks(self) -> Iterator[tuple[Json, Json]]:
        """Each task, before its subtasks, with the objects that its ids can name."""
        for document in self._documents():
            items = self.tracker.items
            listed = [one for value in document.values() if items for one in _objects(value)]
            by_id = {one["id"]: one for one in (document, *listed) if items and isinstance(one.get("id"), str)}
            pending = _objects(document.get(items)) if items else [document]
            if self.tracker.attached:
                _attach(pending, document, *self.tracker.attached)
            pending.reverse()
            while pending:
                yield (task := pending.pop()), by_id
                pending += [subtask | {"parent": task} for subtask in reversed(_objects(task.get(_SUBTASKS)))]


def _objects(value: Any) -> list[Json]:
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict)]


def _attach(tasks: list[Json], document: Json, key: str, path_to_task: str) -> None:
    shares = defaultdict(list)
    for entry in _objects(document.get(key)):
        shares[_text(_follow([entry], path_to_task, {}))].append(entry)
    for task in tasks:
        task[key] = shares[str(task.get("id"))]


def _follow(values: list[Any], path: str, by_id: Json) -> list[Any]:
    for key in path.split("."):
        holders = [by_id.get(value) if isinstance(value, str) else value for value in values]
        found = [holder.get(key) for holder in holders if isinstance(holder, dict)]
        values = [item for value in found for item in (value if isinstance(value, list) else [value])]
    return values


def _text(values: list[Any]) -> str:
    """False and null are empty. Several values take a line each."""
    filled = [value for value in values if value is not None and value is not False]
    return "\n".join(value if isinstance(value, str) else json.dumps(value) for value in filled).strip()


def _cell(task: Json, path: str, keep_apart: bool, by_id: Json) -> str:
    first, *others = path.split("+")
    if not others:
        return _text(_follow([task], path, by_id))
    holders, _, last = first.rpartition(".")
    entries = [
        [_text(_follow([one], key, by_id)) for key in (last, *others)] for one in _follow([task], holders, by_id)
    ]
    filled = [entry for entry in entries if entry[-1]]
    return json.dumps(filled) if keep_apart and filled else "\n".join(": ".join(entry) for entry in filled)
