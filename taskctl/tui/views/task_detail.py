"""One task: what it is, why it waits, what it depends on, and all that has happened to it."""

from functools import partial

from rich.console import RenderableType
from rich.text import Text
from rich.tree import Tree
from textual.app import ComposeResult
from textual.events import Click
from textual.widgets import Static

from taskctl.errors import TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui import task_text
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import WIDE, ask, confirm
from taskctl.tui.dialogs.picker import Picker
from taskctl.tui.dialogs.task_picker import task_picker
from taskctl.tui.messages import CommandsChanged, RunCommand
from taskctl.tui.views.base import View
from taskctl.tui.views.task_actions import TaskActions
from taskctl.tui.widgets.box import Box
from taskctl.tui.widgets.pane import Pane

_HISTORY_STEP = 50
# The tree stops growing after fetching this many prerequisites. Opening one shows what lies beyond.
_MOST_FETCHED = 25
# A task comes with at most this many subtasks, and as many dependents.
_MOST_LISTED = 100
_RELATIONS = {
    "blocks": "Wait until it is done",
    "follows": "Wait until it is done or cancelled",
    "related": "Only link it",
}


class TaskDetail(View):
    areas = ("task", "run", "handoff", "escalation", "agent", "contradiction", "budget", "usage")

    def __init__(self, api: Api, task: Json) -> None:
        super().__init__(api)
        self.shown = task
        self._most_entries, self._has_older = _HISTORY_STEP, False
        self._linked: dict[int, Text] = {}
        self._summary = Static(id="summary")
        self._panes = [Pane(classes="half"), Pane(classes="half", id="timeline")]
        self._about: RenderableType = ""
        self._history: RenderableType = ""

    def compose(self) -> ComposeResult:
        yield from (self._summary, Box(*self._panes, classes="across"))

    @property
    def is_waiting(self) -> bool:
        return self.is_loading and not self._about

    async def load(self) -> None:
        api = self.api
        task = await api.call("task_query.get", id=self.shown["id"])
        waits = task["status"] in ("todo", "blocked", "review")
        why = (await api.call("task_query.why", id=task["id"]))["reason"] if waits else None
        task |= await self._full_history(task)
        disputes = [
            fmt.line(f"Agents disagree on {it['key']}. Settle it under Escalations › Contradictions.", "yellow")
            for it in task["contradictions"]
            if it["status"] == "open"
        ]
        last_run = max(task["runs"], key=lambda run: run["id"], default=None)
        failure = (
            last_run and not task["closed_at"] and task_text.has_failed(last_run) and task_text.run_output(last_run)
        )
        is_blocked = task["status"] == "blocked"
        self._about = fmt.sections(
            ("Waiting for", fmt.block(why, "yellow")),
            ("Why it is blocked", fmt.block(task["status_note"], "red") if is_blocked else None),
            ("Why it cannot finish", fmt.lines(disputes)),
            ("Why its last run failed", failure or None),
            ("Review", task_text.review(task)),
            ("Description", task_text.description(task) or Text("None yet. Press e to write one.", fmt.MUTED)),
            ("Dependencies", await self._tree(task)),
            ("Details", task_text.facts(api, task | ({"status_note": None} if is_blocked else {}))),
        )
        older = Text("Press m for older entries.", fmt.MUTED) if self._has_older else None
        self._history = fmt.sections(("Timeline", task_text.timeline(api, task)), ("", older))
        # Only now, since keys act on the version that is on the screen.
        self.shown = task
        self._summary.update(task_text.headline(api, task))
        self.on_resize()
        self.post_message(CommandsChanged())

    def load_failed(self, error: TaskctlError) -> None:
        self._about, self._history = fmt.block(f"✗ {error.message}", "red"), ""
        self.on_resize()

    def on_resize(self) -> None:
        first, second = self._panes
        is_wide = self.app.size.width >= WIDE
        first.update(self._about if is_wide else fmt.sections(("", self._about), ("", self._history)))
        second.update(self._history if is_wide else "")

    async def show_new_task(self, task_id: int) -> None:
        """A subtask appears in the tree."""

    async def _full_history(self, task: Json) -> Json:
        """A task comes with only its latest entries of each kind."""
        lists = {"history": "worklog_query", "comments": "task_comment_query", "escalations": "escalation_query"}
        found, self._has_older = {}, False
        for part, action in lists.items():
            if task[part] and self.api.may(action):
                page = await self.api.call(action, task_id=task["id"], limit=self._most_entries)
                found[part] = page["items"][::-1]
                self._has_older |= page["next_offset"] is not None
        if task["runs"]:
            found["runs"] = await self.api.items("run_query", task_id=task["id"], all=True)
        return found

    async def _tree(self, task: Json) -> Tree | None:
        linked: dict[int, Text] = {}

        def add(parent: Tree, relation: str, other: Json, other_id: int) -> Tree:
            linked[other_id] = task_text.brief(other, other_id)
            text = Text.assemble((f"{relation} ", fmt.MUTED), linked[other_id], no_wrap=True, overflow="ellipsis")
            return parent.add(text.on(meta={"task": other_id}))

        root = Tree(Text(f"#{task['id']}"), guide_style=fmt.MUTED)
        if parent_id := task["parent_task_id"]:
            add(root, "part of", await self.api.call("task_query.get", id=parent_id), parent_id)
        growing, fetched = [(root, task)], {task["id"]}
        for branch, node in growing:
            for edge in node["dependencies"]:
                other_id, is_related = edge["depends_on_task_id"], edge["dependency_type"] == "related"
                twig = add(
                    branch, "related to" if is_related else "waits for" if edge["holds"] else "after", edge, other_id
                )
                if edge["holds"] and other_id not in fetched and len(fetched) > _MOST_FETCHED:
                    twig.add(Text("… open it to see what it waits for", fmt.MUTED))
                elif edge["holds"] and other_id not in fetched:
                    fetched.add(other_id)
                    growing.append((twig, await self.api.call("task_query.get", id=other_id)))
        for edge in task["dependents"]:
            add(root, "related to" if edge["dependency_type"] == "related" else "needed by", edge, edge["task_id"])
        for subtask in task["subtasks"]:
            add(root, "subtask", subtask, subtask["id"])
        if len(task["subtasks"]) >= _MOST_LISTED:
            root.add(Text("… t lists every subtask", fmt.MUTED))
        if len(task["dependents"]) >= _MOST_LISTED:
            root.add(Text(f"… taskctl dep list {task['id']} lists every task that needs it", fmt.MUTED))
        self._linked = linked
        return root if linked else None

    def commands(self) -> list[Command]:
        actions = TaskActions(self, [self.shown])
        found = [Command("escape", "Back", self.go_back), *(it for it in actions.commands() if it.keys != "n")]
        found.append(
            Command("n", "New subtask", partial(actions.create, parent_task_id=self.shown["id"]), "task_create")
        )
        if self._linked:
            found.append(Command("o", "Open linked", self._open_linked))
        if self.shown["subtasks"]:
            found.append(
                Command("t", "Subtasks", partial(self.go_to, "Tasks", "", {"parent_task_id": self.shown["id"]}))
            )
        found.append(Command("+", "Add dependency", self._add_dependency, "task_dependencies.add"))
        if self.shown["dependencies"]:
            found.append(Command("-", "Remove dependency", self._remove_dependency, "task_dependencies.remove"))
        if self._has_older:
            found.append(Command("m", "Older entries", self._show_older))
        page = self.size.height - 5
        steps = {"down j": ("Down", 2), "up k": ("Up", -2), "pagedown space": ("Page down", page)}
        steps |= {"pageup": ("Page up", -page), "home g": ("Top", -(10**6)), "end G": ("Bottom", 10**6)}
        return found + [
            Command(keys, label, partial(self._scroll, by), in_footer=False) for keys, (label, by) in steps.items()
        ]

    def _scroll(self, lines: int) -> None:
        for pane in self._panes:
            pane.scroll_by(lines)

    def _show_older(self) -> None:
        self._most_entries *= 2
        self.reload()

    def on_click(self, event: Click) -> None:
        if task_id := event.style.meta.get("task"):
            self.post_message(RunCommand(partial(self.open_task, task_id)))

    async def _open_linked(self) -> None:
        if task_id := await ask(Picker("Open", [(text, task_id) for task_id, text in self._linked.items()])):
            await self.open_task(task_id)

    async def _add_dependency(self) -> None:
        own = self.shown["id"]
        linked = {own, *(edge["depends_on_task_id"] for edge in self.shown["dependencies"])}
        other = await ask(task_picker(self.api, f"#{own} waits for", linked))
        relations = [(Text(words), name) for name, words in _RELATIONS.items()]
        if other and (relation := await ask(Picker(task_text.named([other]), relations))):
            link = {"task_id": own, "depends_on_task_id": other["id"], "dependency_type": relation}
            added = await self.api.call("task_dependencies.add", **link)
            verb = "is related to" if added["dependency_type"] == "related" else "waits for"
            self.say(f"#{own} {verb} #{added['depends_on_task_id']}", added)

    async def _remove_dependency(self) -> None:
        edges = {edge["depends_on_task_id"]: edge for edge in self.shown["dependencies"]}
        other = await ask(Picker("Stop waiting for", [(task_text.brief(it, key), key) for key, it in edges.items()]))
        if other and await confirm(f"Remove the dependency on #{other}?"):
            gone = await self.api.call("task_dependencies.remove", task_id=self.shown["id"], depends_on_task_id=other)
            self.say(f"#{gone['task_id']} no longer waits for #{gone['depends_on_task_id']}", gone)
