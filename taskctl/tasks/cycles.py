"""Refuses cycles of dependencies and of parents. The write lock keeps two writers from each adding half of one."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa

from taskctl.errors import Conflict
from taskctl.store.constructs import walk
from taskctl.store.tables.tasks import task_dependencies, tasks
from taskctl.store.transaction import Tx

_SHOWN_AT_EACH_END = 25


def refuse_dependency_cycle(tx: Tx, task_id: int, prerequisite: int) -> None:
    edges = task_dependencies.c
    holds = edges.dependency_type != "related"
    _refuse(tx, "dependencies", task_id, prerequisite, edges.task_id, edges.depends_on_task_id, holds)


def refuse_parent_cycle(tx: Tx, task_id: int, parent: int) -> None:
    _refuse(tx, "parents", task_id, parent, tasks.c.id, tasks.c.parent_task_id, sa.true())


def _refuse(tx: Tx, what: str, task_id: int, other: int, source: Any, target: Any, counts: Any) -> None:
    """Walks back from the task through all that lead to it, looking for the one that it is to point at."""
    reached = sa.select(source.label("source"), target.label("target")).where(target == task_id, counts)
    edges = reached.cte(recursive=True)
    edges = edges.union(sa.select(source, target).where(target == edges.c.source, counts))
    leading_to = defaultdict(list)
    for edge in walk(tx.connection, edges.select().order_by(edges.c.source)):
        leading_to[edge.target].append(edge.source)
    next_step, frontier = {task_id: task_id}, [task_id]
    for node in frontier:
        for earlier in leading_to[node]:
            if earlier not in next_step:
                next_step[earlier] = node
                frontier.append(earlier)
    if other in next_step:
        path = [task_id, other]
        while path[-1] != task_id:
            path.append(next_step[path[-1]])
        raise Conflict(f"That would make a cycle of {what}: {_spelled(path)}")


def _spelled(path: list[int]) -> str:
    steps = [f"#{task_id}" for task_id in path]
    if len(steps) > 3 * _SHOWN_AT_EACH_END:
        steps[_SHOWN_AT_EACH_END:-_SHOWN_AT_EACH_END] = [f"({len(steps) - 2 * _SHOWN_AT_EACH_END} more)"]
    return " -> ".join(steps)
