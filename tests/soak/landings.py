"""Holds the project's repository to the board, and to what the reviewers said."""

import re
from collections import defaultdict

from tests.shop import LANDED, git


def landed_once(evidence):
    root, landings = evidence.stage.repository, defaultdict(list)
    has_landed = git(root, "branch", "--list", LANDED)
    history = git(root, "log", "--first-parent", "--format=%H %P %s", LANDED) if has_landed else ""
    for commit, work, task_id in re.findall(r"^(\w+) \w+ (\w+) Land task (\d+):", history, re.MULTILINE):
        landings[int(task_id)].append((commit, work))
    files = git(root, "ls-tree", "-r", "--name-only", LANDED).split() if has_landed else []
    approved = {(entry["task_id"], entry["commit"]) for entry in evidence.told["approving"]}
    for task in (task for task in evidence.rows["tasks"] if task["project"]):
        own = landings[task["id"]]
        if [commit for commit, _ in own] != [task["landed_commit"]] * (task["status"] == "done"):
            yield f"task {task['id']} is {task['status']} with {task['landed_commit']}, and landed as {own}"
        if task["status"] == "done" and f"work/{task['id']}" not in files:
            yield f"task {task['id']} is done, and its work is not on the landing branch"
        if task["reviewer"] and own and (task["id"], own[0][1]) not in approved:
            yield f"task {task['id']} landed commit {own[0][1]}, which nobody approved"
    # Once on the branch, two files with one number would stay there.
    numbers = [name.split(".")[0] for name in files if name.startswith("numbers/")]
    if len(numbers) != len(set(numbers)):
        yield "the landing branch fails its check"
    if has_landed and re.search("^(<<<<<<<|>>>>>>>)", git(root, "show", f"{LANDED}:NEWS"), re.MULTILINE):
        yield "the landing branch has conflict markers"
    if git(root, "status", "--porcelain") or git(root, "rev-list", "--count", "HEAD") != "1":
        yield "the user's checkout has changed"
    git(root, "fsck", "--no-dangling")
