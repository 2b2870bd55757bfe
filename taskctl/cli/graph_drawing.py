"""Draws the result of `task_graph`. Each task is expanded once, so a drawing grows only with the edges."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator

from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.tasks.wording import task_line

# A deeper branch starts again at the margin.
_DEEPEST = 12
_ARROWS = {"blocks": "-->", "follows": "-.->|follows|", "related": "-.-|related|"}
_COLOURS = {"in_progress": "#cfe8ff", "blocked": "#ffd6d6", "done": "#d5f5d5", "cancelled": "#e5e5e5"}


def tree(graph: Json) -> Iterator[str]:
    """Under each task are those that it waits for."""
    tasks = {task["id"]: task for task in graph["tasks"]}
    below: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for edge in graph["dependencies"]:
        below[edge["task_id"]].append((edge["depends_on_task_id"], edge["dependency_type"]))
    needed = {task_id for edges in below.values() for task_id, kind in edges if kind != "related"}
    related = {task_id for edges in below.values() for task_id, _ in edges}
    roots = deque(task_id for task_id in tasks if task_id not in (needed if task_id in below else related))
    expanded: set[int] = set()
    while roots:
        # Each entry is a task, how it is linked, its own margin, and the margin of what lies under it.
        pending = [(roots.popleft(), "blocks", "", "")]
        continued = []
        while pending:
            task_id, kind, margin, inner = pending.pop()
            line = margin + _label(tasks[task_id]) + ("" if kind == "blocks" else f" ({kind})")
            if kind == "related" or task_id not in below:
                yield line
            elif margin and task_id in expanded:
                yield f"{line} (shown elsewhere)"
            elif len(inner) >= 4 * _DEEPEST:
                expanded.add(task_id)
                continued.append(task_id)
                yield f"{line} (continued below)"
            else:
                expanded.add(task_id)
                *others, last = below[task_id]
                pending.append((*last, f"{inner}└── ", f"{inner}    "))
                pending += [(*other, f"{inner}├── ", f"{inner}│   ") for other in reversed(others)]
                yield line
        roots.extendleft(reversed(continued))


def mermaid(graph: Json) -> Iterator[str]:
    """Arrows run in the order of work: from a prerequisite to the task that waits for it."""
    yield "flowchart LR"
    for task in graph["tasks"]:
        # Entity codes keep a title from being read as Mermaid, HTML or Markdown.
        text = re.sub(
            r"[^\w ,.()-]|_", lambda found: f"#{ord(found[0])};", f"#{task['id']} {one_line(task['title'], 60)}"
        )
        yield f'    t{task["id"]}["{text}"]' + (f":::{task['status']}" if task["status"] in _COLOURS else "")
    for edge in graph["dependencies"]:
        yield f"    t{edge['depends_on_task_id']} {_ARROWS[edge['dependency_type']]} t{edge['task_id']}"
    for status, colour in _COLOURS.items():
        yield f"    classDef {status} fill:{colour},color:#000"


def _label(task: Json) -> str:
    return f"{task_line(task, 80)} [{', '.join(filter(None, [task['status'], task['assigned_to_agent']]))}]"
