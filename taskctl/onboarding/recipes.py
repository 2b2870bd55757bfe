"""What each agent program needs: a skill, an MCP registration, and a transport or a worker command."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from taskctl.config.permissions import GROUPS
from taskctl.formats.jsonio import dumps
from taskctl.onboarding.guide import how_to_work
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
    # What `taskctl work` runs, for a program that is not woken through a transport.
    worker: list[str] | None = None
    caveat: str | None = None

    @property
    def skill(self) -> str:
        """It names no agent, because every agent of a program reads the same file."""
        return _SKILL.format(command=self.launch.shell_line(), guide=how_to_work("YOUR_ID", GROUPS))


def recipe_for(program: str, agent: str, board: Board, launch: Launch) -> Recipe:
    name = "taskctl-" + re.sub(r"[^A-Za-z0-9_-]", "_", agent)
    server = [*launch.program, "mcp", "--as", agent]
    described = dumps({"command": server[0], "args": server[1:], "env": launch.variables}).decode()
    if program == "openclaw":
        register = [*hosts_openclaw(board.config), "mcp", "set", name, described]
        return Recipe(agent, launch, _skill_path("~/.openclaw", "OPENCLAW_STATE_DIR"), [register])
    if program == "claude":
        commands = [["claude", "mcp", "remove", "--scope", "user", name]]
        commands.append(["claude", "mcp", "add-json", "--scope", "user", name, described])
        worker = [
            "claude",
            "-p",
            "--permission-mode",
            "acceptEdits",
            "--allowedTools",
            "Bash(taskctl *)",
            f"mcp__{name}",
        ]
        return Recipe(agent, launch, _skill_path("~/.claude", "CLAUDE_CONFIG_DIR"), commands, worker)
    variables = [word for key, value in launch.variables.items() for word in ("--env", f"{key}={value}")]
    register = ["codex", "mcp", "add", name, *variables, "--", *server]
    # Whoever can write config.toml can run any command, so its folder is never opened to the sandbox.
    folder = Path(board.engine.location).parent
    reachable = board.engine.name == "sqlite" and not board.config.path.resolve().is_relative_to(folder.resolve())
    reach = ["--add-dir", str(folder)] if reachable else []
    worker = ["codex", "exec", "--sandbox", "workspace-write", *reach, "--skip-git-repo-check", "-"]
    caveat = "Commands in Codex's sandbox cannot reach this board, so it must report through the MCP server."
    return Recipe(agent, launch, _skill_path("~/.agents"), [register], worker, None if reachable else caveat)


def _skill_path(folder: str, variable: str = "") -> Path:
    return Path(os.environ.get(variable) or folder).expanduser() / "skills" / "taskctl" / "SKILL.md"
