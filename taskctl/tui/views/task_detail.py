"""One task: what it is, why it waits, what it depends on, and all that has happened to it."""

from functools import partial

from rich.text import Text
from rich.tree import Tree
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.events import Click
from textual.widget import Widget
from textual.widgets import Static

from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui import task_text
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask, confirm
from taskctl.tui.dialogs.picker import Picker
from taskctl.tui.messages import CommandsChanged, RunCommand
from taskctl.tui.views.base import View
from taskctl.tui.views.task_actions import TaskActions

_HISTORY_STEP = 50
# The tree stops growing after fetching this many prerequisites. Opening one shows what lies beyond.
_MOST_FETCHED = 25


class TaskDetail(View):
    areas = ("task", "run", "handoff", "escalation", "agent", "contradiction")

    def __init__(self, api: Api, task: Json) -> None:
        super().__init__(api)
        self.shown = task
        self._most_entries, self._has_older = _HISTORY_STEP, False
        self._linked: dict[int, Text] = {}
        self._summary, self._about, self._history = Static(id="summary"), Static(), Static()
        self._halves = [
            VerticalScroll(self._about, classes="half", can_focus=False),
            VerticalScroll(self._history, classes="half", id="timeline", can_focus=False),
        ]
        self._both = VerticalScroll(*self._halves, id="halves", can_focus=False)

    def compose(self) -> ComposeResult:
        yield from (self._summary, self._both)

    async def load(self) -> None:
        api = self.api
        task = self.shown = await api.call("task_query.get", id=self.shown["id"])
        self._summary.update(task_text.headline(api, task))
        why = (await api.call("task_query.why", id=task["id"]))["reason"] if task["status"] == "todo" else None
        disputes = [
            fmt.line(f"Agents disagree on {it['key']}. Settle it under Escalations › Contradictions.", "yellow")
            for it in task["contradictions"]
            if it["status"] == "open"
        ]
        self._about.update(
            fmt.sections(
                ("Why it is not running", fmt.block(why, "yellow")),
                ("Why it is blocked", fmt.block(task["status_note"], "red") if task["status"] == "blocked" else None),
                ("Why it cannot finish", fmt.lines(disputes)),
                ("Description", task_text.description(task) or Text("None yet. Press e to write one.", fmt.MUTED)),
                ("Dependencies", await self._tree(task)),
                (
                    "Details",
                    task_text.facts(api, task | ({"status_note": None} if task["status"] == "blocked" else {})),
                ),
            )
        )
        timeline = task_text.timeline(api, task | await self._full_history(task))
        older = Text("Press m for older entries.", fmt.MUTED) if self._has_older else None
        self._history.update(fmt.sections(("Timeline", timeline), ("", older)))
        self.post_message(CommandsChanged())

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
                if edge["holds"] and other_id not in fetched and len(fetched) <= _MOST_FETCHED:
                    fetched.add(other_id)
                    growing.append((twig, await self.api.call("task_query.get", id=other_id)))
        for edge in task["dependents"]:
            add(root, "related to" if edge["dependency_type"] == "related" else "needed by", edge, edge["task_id"])
        for subtask in task["subtasks"]:
            add(root, "subtask", subtask, subtask["id"])
        self._linked = linked
        return root if linked else None

    def commands(self) -> list[Command]:
        actions = TaskActions(self, [self.shown])
        found = [Command("escape", "Back", self.go_back), *actions.commands()[1:]]
        found.append(
            Command("n", "New subtask", partial(actions.create, parent_task_id=self.shown["id"]), "task_create")
        )
        if self._linked:
            found.append(Command("o", "Open linked", self._open_linked))
        found.append(Command("+", "Add dependency", self._add_dependency, "task_dependencies.add"))
        if self.shown["dependencies"]:
            found.append(Command("-", "Remove dependency", self._remove_dependency, "task_dependencies.remove"))
        if self._has_older:
            found.append(Command("m", "Older entries", self._show_older))
        page = self.size.height - 4
        steps = {"down j": ("Down", 2), "up k": ("Up", -2), "pagedown space": ("Page down", page)}
        steps |= {"pageup": ("Page up", -page), "home g": ("Top", -(10**6)), "end G": ("Bottom", 10**6)}
        return found + [
            Command(keys, label, partial(self._scroll, by), in_footer=False) for keys, (label, by) in steps.items()
        ]

    def _scroll(self, lines: int) -> None:
        panes: list[Widget] = [self._both, *self._halves]
        for pane in panes:
            pane.scroll_relative(y=lines, animate=False, immediate=True)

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
        heading, fixed = f"#{self.shown['id']} waits for", {"task_id": self.shown["id"]}
        await self.form(heading, "task_dependencies.add", ask="... -agent_id", fixed=fixed)

    async def _remove_dependency(self) -> None:
        edges = {edge["depends_on_task_id"]: edge for edge in self.shown["dependencies"]}
        other = await ask(Picker("Stop waiting for", [(task_text.brief(it, key), key) for key, it in edges.items()]))
        if other and await confirm(f"Remove the dependency on #{other}?"):
            await self.api.call("task_dependencies.remove", task_id=self.shown["id"], depends_on_task_id=other)
            self.say(f"#{self.shown['id']} no longer waits for #{other}")
