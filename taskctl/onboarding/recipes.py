"""What each agent program needs: a skill, an MCP registration, and a transport or a worker."""

import os
from dataclasses import dataclass
from pathlib import Path

from taskctl.config.permissions import GROUPS
from taskctl.formats.jsonio import dumps
from taskctl.onboarding.guide import how_to_work, mcp_server_name
from taskctl.onboarding.launch import Launch
from taskctl.programs.openclaw import hosts_openclaw
from taskctl.store.board import Board

DEFAULT_AGENTS = {"openclaw": "main", "claude": "claude", "codex": "codex"}
_SKILL = """\
---
name: taskctl
description: Work on the shared taskctl task board. Use when a message comes from taskctl, or to claim, finish, \
create, hand off or escalate tasks.
---

# taskctl

YOUR_ID is `$TASKCTL_AGENT`, or else the name by which taskctl's message addresses you. If you have neither, ask.
Begin with `taskctl prime --as YOUR_ID`, which shows what you have now.
If TASKCTL_AGENT is not set, or `taskctl` is not found, run it as `{command}`.

{guide}
"""


@dataclass(frozen=True)
class Recipe:
    agent: str
    launch: Launch
    skill_path: Path
    # Run in order. Only the last must succeed: any before it clear an older registration.
    mcp_commands: list[list[str]]
    # For a program that a worker runs, and that is not woken through a transport.
    runner: str | None = None

    @property
    def skill(self) -> str:
        """It names no agent, because every agent of a program reads the same file."""
        return _SKILL.format(command=self.launch.shell_line(), guide=how_to_work("YOUR_ID", GROUPS))


def recipe_for(program: str, agent: str, board: Board, launch: Launch) -> Recipe:
    name = mcp_server_name(agent)
    server = [*launch.program, "mcp", "--as", agent]
    described = dumps({"command": server[0], "args": server[1:], "env": launch.variables}).decode()
    if program == "openclaw":
        register = [*hosts_openclaw(board.config), "mcp", "set", name, described]
        return Recipe(agent, launch, _skill_path("~/.openclaw", "OPENCLAW_STATE_DIR"), [register])
    if program == "claude":
        commands = [["claude", "mcp", "remove", "--scope", "user", name]]
        commands.append(["claude", "mcp", "add-json", "--scope", "user", name, described])
        return Recipe(agent, launch, _skill_path("~/.claude", "CLAUDE_CONFIG_DIR"), commands, program)
    variables = [word for key, value in launch.variables.items() for word in ("--env", f"{key}={value}")]
    register = ["codex", "mcp", "add", name, *variables, "--", *server]
    return Recipe(agent, launch, _skill_path("~/.agents"), [register], program)


def _skill_path(folder: str, variable: str = "") -> Path:
    return Path(os.environ.get(variable) or folder).expanduser() / "skills" / "taskctl" / "SKILL.md"
