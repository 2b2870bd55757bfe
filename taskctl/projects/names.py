"""The names of tasks' branches and checkouts. They hold nothing that a user typed."""

import hashlib
import re

BRANCH_PREFIX = "taskctl/task-"
REVIEWING = "review-"


def branch_name(task_id: int, uuid: str) -> str:
    """The uuid keeps apart the tasks of boards that share a repository."""
    return f"{BRANCH_PREFIX}{task_id}-{hashlib.sha256(uuid.encode()).hexdigest()[:6]}"


def task_id_in(branch: str) -> int | None:
    found = re.fullmatch(rf"{BRANCH_PREFIX}([0-9]{{1,18}})-[0-9a-f]{{6}}", branch)
    return int(found[1]) if found else None


def review_checkout_name(branch: str, commit: str) -> str:
    return f"{REVIEWING}{branch.removeprefix('taskctl/')}-{commit[:8]}"


def reviewed_branch(checkout_name: str) -> str:
    return f"taskctl/{checkout_name.removeprefix(REVIEWING).rpartition('-')[0]}"
