"""Adding a project to `config.toml`, and describing those that are there."""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from taskctl.config.host import CheckConfig, HostConfig, ProjectConfig
from taskctl.errors import Conflict, Invalid, did_you_mean
from taskctl.formats.files import replacing
from taskctl.formats.jsonio import Json
from taskctl.formats.values import NO_PROJECT, parse_project_name
from taskctl.projects.git import Git, GitError, lock
from taskctl.projects.landing_branch import LandingBranch
from taskctl.projects.repository import Repository, project_settings


def add_project(config: HostConfig, name: str, given: Json, test: list[str] | None = None) -> Json:
    """Repeated for the same folder, it changes the keys given and keeps the others.

    `test` is the command of its check, which is written too.
    """
    try:
        name = parse_project_name(name)
    except ValueError as error:
        raise Invalid(f"name: {error}") from None
    if name == NO_PROJECT:
        raise Invalid(f"name: {NO_PROJECT} means that a task has no project")
    earlier = config.file.projects.get(name)
    given = {"path": earlier.path if earlier else os.getcwd()} | given
    folder = config.folder(given["path"])
    if earlier and config.folder(earlier.path) != folder:
        raise Conflict(f"Project {name} is already at {earlier.path}", f"To move it, edit {config.path}.")
    if not folder.is_dir():
        raise Invalid(f"{folder} is not a folder")
    new_checks = {}
    if test is not None:
        given = {"check": name} | given
        new_checks[given["check"]] = _new_check(config, given["check"], test, earlier)
    settings = ProjectConfig.parse((earlier.given() if earlier else {}) | given)
    if settings.check and settings.check not in (checks := [*config.file.checks, *new_checks]):
        advice = did_you_mean(settings.check, checks) if checks else "To write one, add: --test COMMAND"
        raise Invalid(f"check: {config.path} has no [checks.{settings.check}]", advice)
    if settings.worktrees:
        try:
            repository = Repository(config, name, settings)
            if settings.remote and settings.remote not in repository.git("remote").split():
                raise Invalid(f"remote: {repository.root} has no such remote", "See: git remote")
            # Changing a key while on another branch must not bring that branch's commits in.
            LandingBranch(repository).start(keep_followed=earlier is not None)
        except GitError as error:
            raise Invalid(error.message, error.hint) from None
    values = settings.given() if not earlier else {key: getattr(settings, key) for key in given}
    with _editing(config.path) as table:
        for check, keys in new_checks.items():
            table("checks").setdefault(check, {}).update(keys)
        table("projects").setdefault(_as_spelled(table("projects"), name), {}).update(values)
    return describe(config, name)


def _new_check(config: HostConfig, name: str, command: list[str], project: ProjectConfig | None) -> Json:
    if name in config.file.checks and not (project and project.check == name):
        raise Conflict(f"{config.path} already has [checks.{name}]", "Name the new one with --check NAME.")
    return CheckConfig.parse({"command": command}).given()


def remove_project(config: HostConfig, name: str) -> None:
    """Only from the file. Its repository, branches and tasks stay."""
    project_settings(config, name)
    with _editing(config.path) as table:
        del table("projects")[_as_spelled(table("projects"), name)]


def _as_spelled(projects: Iterable[str], name: str) -> str:
    return next((key for key in projects if key.strip().lower() == name), name)


@contextmanager
def _editing(path: Path) -> Iterator[Callable[[str], Any]]:
    """Comments and layout stay as they are, and a reader sees the old file or the new."""
    import tomlkit

    path = path.resolve()
    with lock(path.with_name(f".{path.name}.lock")):
        document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else "")
        yield lambda section: document.setdefault(section, tomlkit.table(is_super_table=True))
        with replacing(path) as draft:
            draft.write_text(tomlkit.dumps(document), encoding="utf-8")
            if path.exists():
                draft.chmod(path.stat().st_mode)


def describe(config: HostConfig, name: str) -> Json:
    settings = config.file.projects[name]
    found = {"name": name, "path": str(config.folder(settings.path))}
    found |= settings.model_dump(include={"land_on", "follow", "check", "reviewer", "worktrees"})
    unknown: Json = {"unmerged_commits": None, "merge_command": None, "problem": None}
    if not settings.worktrees:
        is_there = config.folder(settings.path).is_dir()
        return found | unknown | {"land_on": None, "problem": None if is_there else "Its folder does not exist"}
    try:
        return found | unknown | _unmerged(Repository(config, name, settings))
    except GitError as error:
        return found | unknown | {"problem": error.message}


def _unmerged(repository: Repository) -> Json:
    """The landed work that the person has yet to take."""
    branch, git = LandingBranch(repository), Git(repository.root)
    tip, own = repository.head_of(branch.name), branch.followed and repository.head_of(branch.followed)
    own = own or repository.commit_of("HEAD")
    commits = int(git("rev-list", "--count", "--no-merges", f"{own}..{tip}")) if tip and own else 0
    command = shlex.join(["git", "-C", str(repository.root), "merge", branch.name])
    return {"follow": branch.followed, "unmerged_commits": commits, "merge_command": command if commits else None}
