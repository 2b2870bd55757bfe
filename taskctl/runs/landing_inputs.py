"""What hosts send to the `landing` tool."""

from typing import Annotated

from pydantic import Field

from taskctl.formats.inputs import Input, optional, required
from taskctl.formats.values import AgentId, Count, Id, Name, ProjectName, Seconds, Text
from taskctl.tasks.fields import TaskRef

Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


class Project(Input):
    project: ProjectName = required("The project")


class Opening(TaskRef):
    clone: Name | None = optional("The clone that has its worktree; none where the project has no worktrees")
    reviewer: AgentId | None = optional("The project's reviewer")
    check: Name | None = optional("The project's check, where it has no worktrees")


class Branches(Project):
    branches: list[Name] = required("Names of branches")


class InClone(TaskRef):
    clone: Name = required("The clone")


class Queue(Project):
    clone: Name | None = optional("Leaves out what only another clone can do")


class Watch(Project):
    seen: Name | None = optional("The last state")
    wait_seconds: Seconds | None = optional("How long to wait")


class RunCommit(Input):
    run_id: Id = required("The caller's run")
    commit: Commit = required("What its branch points at")


class ReviewRef(Input):
    review_id: Id = required("The review")


class Submission(ReviewRef):
    clone: Name = required("The clone")
    commit: Commit = required("The work")
    files: Count = required("Files changed")
    insertions: Count = required("Lines added")
    deletions: Count = required("Lines removed")
    check_result: Text | None = optional("How its checks went")


class Return(ReviewRef):
    reason: Text = required("Why it cannot land")


class Beginning(Input):
    review_ids: list[Id] = required("The reviews about to land")
    clone: Name | None = optional("The clone that moves the branch; none if they turned out not to have landed")


class Landed(ReviewRef):
    commit: Commit | None = optional("The merge; none if it changed nothing")


class Finish(Input):
    landed: list[Landed] = required("The reviews that are on the branch")
    branch: Name = required("The landing branch")


class Report(Project):
    review_ids: list[Id] = required("The reviews that the round had")
    obstacle: Text | None = optional("What keeps them from landing")
    warning: Text | None = optional("Why the followed branch is left out; empty once it no longer is")
    tried: dict[Id, Commit] = optional("For each review, the failing commit that it does not fix", {})
