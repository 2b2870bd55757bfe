"""The dependencies and parents of imported tasks. They are settled last, since one may name a later task."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple, TypeVar

from taskctl.transfer.report import Report

PARENT = "parent"
_STRENGTH = {"related": 0, "follows": 1, "blocks": 2, PARENT: 3}
Pair = tuple[int, int]
Node = TypeVar("Node", int, str)


class Link(NamedTuple):
    task_id: int
    target: str
    kind: str
    where: str
    created_at: datetime


def resolve(links: Iterable[Link], ids: Mapping[str, int], what: str, report: Report) -> dict[Pair, Link]:
    """The links that can stand, by their two ids. Of two between the same tasks, the stronger stays."""
    found: dict[Pair, Link] = {}
    for link in links:
        if (target_id := ids.get(link.target)) is None:
            report.skipped(f"The {what} names a task that was not imported", f"{link.where}: {link.target}")
            continue
        pair = link.task_id, target_id
        if pair not in found or _STRENGTH[link.kind] > _STRENGTH[found[pair].kind]:
            found[pair] = link
    holding = (pair for pair, link in found.items() if link.kind != "related" or pair[0] == pair[1])
    for pair in closing_edges(holding):
        link = found.pop(pair)
        report.skipped(f"The {what} would close a cycle", f"{link.where}: {link.target}")
    return found


def closing_edges(edges: Iterable[tuple[Node, Node]]) -> list[tuple[Node, Node]]:
    """Edges without which there is no cycle, each of which lies on one: the back edges of a depth-first walk."""
    targets = defaultdict(list)
    for source, target in edges:
        targets[source].append(target)
    closing = []
    on_path: dict[Node, bool] = {}
    for root in targets:
        if root in on_path:
            continue
        on_path[root] = True
        path = [(root, iter(targets[root]))]
        while path:
            node, remaining = path[-1]
            if (following := next(remaining, None)) is None:
                on_path[node] = False
                path.pop()
            elif following not in on_path:
                on_path[following] = True
                path.append((following, iter(targets.get(following, ()))))
            elif on_path[following]:
                closing.append((node, following))
    return closing
