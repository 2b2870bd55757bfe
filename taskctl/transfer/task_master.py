"""Turns claude-task-master's `tasks.json` into a plan."""

from collections.abc import Iterator
from typing import Any

from taskctl.errors import Invalid, did_you_mean
from taskctl.formats.jsonio import Json
from taskctl.formats.text import listed
from taskctl.tasks.plans import PlannedTask, with_usual_keys

_OWN_KEYS = ("dependencies", "subtasks", "details", "testStrategy")
_SECTIONS = {
    "description": "",
    "details": "## Details\n\n",
    "acceptanceCriteria": "## Acceptance criteria\n\n",
    "testStrategy": "## How to test it\n\n",
}
_READ = ("id", "title", "status", "priority", "dependencies", "subtasks", "parentId", "parentTaskId", *_SECTIONS)
# Nobody here holds a task that was in progress there. Any other status waits in triage.
_STATUSES = {"pending": "todo", "in-progress": "todo", "done": "done", "completed": "done", "cancelled": "cancelled"}
_STATUSES |= {"todo": "todo", "in_progress": "todo"}
_DEFAULT_LIST = "master"


def task_lists(document: Any) -> dict[str, list[Any]]:
    """By their names, which task-master calls tags. Empty if the document is not task-master's."""
    if not isinstance(document, dict):
        return {}
    if isinstance(tasks := document.get("tasks"), list):
        is_numbered = all(isinstance(task, dict) and "id" in task for task in tasks)
        is_theirs = is_numbered and "defaults" not in document and any(key in it for it in tasks for key in _OWN_KEYS)
        if not is_theirs:
            return {}
        document = {_DEFAULT_LIST: document} | document
    tagged = {name: one["tasks"] for name, one in document.items() if isinstance(one, dict) and "tasks" in one}
    return {name: one for name, one in tagged.items() if one and isinstance(one, list)}


class Conversion:
    """`origin` names the file, so that reading it again adds only its new tasks."""

    def __init__(self, origin: str | None) -> None:
        self.origin = origin
        self._notes: dict[str, list[str]] = {}

    @property
    def warnings(self) -> list[str]:
        return [f"{what}: {listed(list(dict.fromkeys(places)))}" for what, places in self._notes.items()]

    def plan(self, lists: dict[str, list[Any]], chosen: str | None) -> list[Json]:
        name = chosen or (next(iter(lists)) if len(lists) == 1 else _DEFAULT_LIST)
        if name not in lists:
            raise Invalid(f"The file has no list {name!r}; choose one with --list", did_you_mean(name, lists))
        if not chosen and len(lists) > 1:
            self._notes[f"Only the list {name} was read; choose another with --list"] = sorted(lists.keys() - {name})
        planned = list(self._tasks(lists[name], name, None))
        statuses = {task["key"]: task["status"] for task in planned}
        for task in planned:
            self._link(task, statuses)
        return planned

    def _tasks(self, given: Any, list_name: str, parent: Json | None) -> Iterator[Json]:
        if not isinstance(given, list) or not all(isinstance(one, dict) and "id" in one for one in given):
            raise Invalid(f"Each task under {parent['key'] if parent else list_name} should be an object with an id")
        for theirs in given:
            key = str(theirs["id"])
            key = f"{parent['key']}.{key}" if parent and not key.startswith(f"{parent['key']}.") else key
            task = {
                "key": key,
                "title": theirs.get("title"),
                "external_ref_type": "task-master",
                "external_ref_id": key,
            }
            parts = [heading + _text(theirs[name]) for name, heading in _SECTIONS.items() if theirs.get(name)]
            task |= {"description": "\n\n".join(parts) or None, "dependencies": theirs.get("dependencies") or []}
            task |= {"parent": parent["key"]} if parent else {}
            if priority := theirs.get("priority") or (parent or {}).get("priority"):
                task["priority"] = priority
            if self.origin:
                task["idempotency_key"] = f"task-master:{self.origin}:{list_name}:{key}:{task['title']}"[:500]
            task |= self._others(theirs) | self._status(
                key, str(theirs.get("status") or "pending").strip().lower(), parent
            )
            yield task
            yield from self._tasks(theirs.get("subtasks") or [], list_name, task)

    def _status(self, key: str, word: str, parent: Json | None) -> Json:
        status = _STATUSES.get(word)
        if parent and parent["status"] != "todo" and status in ("todo", None):
            self._note("These open subtasks are closed with their parent", key)
            return {"status": parent["status"]}
        if status is None or (status == "todo" and parent and parent.get("triage")):
            self._note("These were set aside, under review or of an unknown status, so they wait in triage", key)
            return {"status": "todo", "triage": True, "assigned_to_agent": None}
        return {"status": status}

    def _others(self, theirs: Json) -> Json:
        others = {name: value for name, value in theirs.items() if name not in _READ}
        ours = {name: others.pop(name) for name in list(others) if _is_ours(name)}
        for name in others:
            self._note("These keys went into the metadata", name)
        ours = with_usual_keys(ours)
        own = ours.get("metadata")
        return ours | ({"metadata": others | (own if isinstance(own, dict) else {})} if others else {})

    def _link(self, task: Json, statuses: dict[str, str]) -> None:
        """In a subtask a bare number is a sibling, where there is one."""
        named = task.pop("dependencies")
        for name in map(str, named if isinstance(named, list) else str(named).replace(",", " ").split()):
            readings = (f"{task.get('parent')}.{name}", name)
            target = next((key for key in readings if key in statuses and key != task["key"]), None)
            if target is None:
                self._note("These dependencies name no other task, and were dropped", f"{task['key']} on {name}")
            else:
                kind = "follows" if statuses[target] == "cancelled" else "depends_on"
                given = task.get(kind) or []
                task[kind] = [*(given if isinstance(given, list) else [given]), target]

    def _note(self, what: str, place: str) -> None:
        self._notes.setdefault(what, []).append(place)


def _is_ours(name: str) -> bool:
    return with_usual_keys({name: None}).keys() <= PlannedTask.model_fields.keys()


def _text(value: Any) -> str:
    return "\n".join(f"- {line}" for line in value) if isinstance(value, list) else str(value)
