"""Checks of this host's configuration. They run no command but `git`, and send nothing."""

import shlex
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterator

import sqlalchemy as sa

from taskctl.agents.liveness import pulling_agents, transport_name
from taskctl.agents.registry import all_agents
from taskctl.config.host import HostConfig
from taskctl.doctor.finding import Finding, some_of
from taskctl.formats.values import HUMAN
from taskctl.onboarding.launch import has_password
from taskctl.programs.openclaw import openclaw_argv
from taskctl.projects.registry import describe
from taskctl.runs.trouble import explained
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.queue import IS_OPEN


def check_config(config: HostConfig) -> Iterator[Finding]:
    file = config.file
    mode = config.path.stat().st_mode if config.path.exists() else 0
    make_private = f"Run: chmod 600 {shlex.quote(str(config.path))}"
    has_secrets = has_password(file.database.url or "") or any(one.urls for one in file.transports.values())
    if mode & stat.S_IWOTH:
        yield Finding(f"Any user can edit {config.path}, and so choose the commands that taskctl runs.", make_private)
    elif mode & stat.S_IROTH and has_secrets:
        yield Finding(f"Other users can read the credentials in {config.path}.", make_private, "warning")
    folders = [config.folder(project.path) for project in file.projects.values()]
    for name, check in file.checks.items():
        # A project's check may be a script of its repository.
        if not any(shutil.which(config.argv(check.command, folder / check.cwd)[0]) for folder in folders):
            yield from _program(config, f"checks.{name}", config.argv(check.command))
    for name, project in file.projects.items():
        if project.check and project.check not in file.checks:
            yield Finding(
                f"Project {name} has a check that this host lacks.", f"Add [checks.{project.check}] to {config.path}."
            )
        if problem := describe(config, name)["problem"]:
            yield Finding(
                f"Project {name} cannot be used: {problem.rstrip('.')}.", f"Correct its path in {config.path}."
            )


def check_clock(config: HostConfig) -> Iterator[Finding]:
    if config.fixed_now:
        yield Finding(
            f"TASKCTL_NOW fixes the clock at {config.fixed_now.isoformat()}, so no schedule, lease or alert falls due.",
            "Unless this is a rehearsal, unset TASKCTL_NOW here and wherever the scheduler is started.",
            "warning",
        )


def check_transports(tx: Tx) -> Iterator[Finding]:
    config = tx.board.config
    transports = config.file.transports
    for name, transport in transports.items():
        if transport.kind == "apprise":
            yield from _apprise_urls(name, transport.urls)
            continue
        argv = openclaw_argv(transport, config) if transport.kind == "openclaw" else config.argv(transport.command)
        yield from _program(config, f"transports.{name}", argv)
        if name == HUMAN and transport.kind == "openclaw" and not transport.target:
            yield Finding("[transports.human] has no chat to send to.", f'Add target = "…" to it in {config.path}.')
    unwoken, pulling = defaultdict(list), pulling_agents(tx) | config.file.workers.keys()
    for agent in all_agents(tx):
        if transport_name(agent) not in transports and agent["agent_id"] not in pulling:
            unwoken[transport_name(agent)].append(agent["agent_id"])
    for name, agent_ids in unwoken.items():
        yield Finding(
            f"This host has no [transports.{name}], so it cannot wake {some_of(agent_ids)}.",
            f"Add it to {config.path}, unless another host wakes them or they fetch their own work.",
            "warning",
        )


def check_workers(tx: Tx) -> Iterator[Finding]:
    config = tx.board.config
    for name, worker in config.file.workers.items():
        yield from _program(
            config, f"workers.{name}", [worker.runner] if worker.runner else config.argv(worker.command)
        )
    for agent in all_agents(tx):
        if agent["trouble"]:
            yield Finding(explained(tx, agent), "Its next success ends the pause.", "warning")


def check_task_checks(tx: Tx) -> Iterator[Finding]:
    wanted = tx.values(sa.select(tasks.c.check).where(IS_OPEN, tasks.c.check.is_not(None)).distinct())
    if unknown := sorted(set(wanted) - set(tx.board.config.file.checks)):
        yield Finding(
            f"Open tasks need checks that this host lacks: {some_of(unknown)}.",
            f"Add [checks.NAME] to {tx.board.config.path}, unless those tasks are finished on another host.",
            "warning",
        )


def _program(config: HostConfig, section: str, argv: list[str]) -> Iterator[Finding]:
    if shutil.which(argv[0]) is None:
        yield Finding(
            f"[{section}] runs {argv[0]}, which is missing or not executable.",
            f"Install it, make it executable, or give its full path as the command in {config.path}.",
        )


def _apprise_urls(name: str, urls: list[str]) -> Iterator[Finding]:
    import apprise

    # By position, because a URL holds its service's secret.
    if unreadable := [position for position, url in enumerate(urls, 1) if not len(apprise.Apprise(url))]:
        yield Finding(
            f"Apprise cannot read URL {some_of(unreadable)} of [transports.{name}].",
            f"Correct it, then run: taskctl transport test {shlex.quote(name)}",
        )
