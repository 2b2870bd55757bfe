"""Shows a recipe as steps to follow, or carries it out."""

import shlex
import shutil
import tomllib
from pathlib import Path

import tomlkit

from taskctl.agents.registry import save_agent
from taskctl.config.host import HostConfig
from taskctl.errors import Conflict, Invalid, Unavailable
from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.formats.values import HUMAN, SYSTEM, parse_agent_id
from taskctl.onboarding.recipes import Recipe
from taskctl.programs.asking import run_program
from taskctl.store.board import Board

_NEW_TRANSPORT = "openclaw"
_TRANSPORT_SECTION = f'[transports.{_NEW_TRANSPORT}]\nkind = "openclaw"\n'


def describe(board: Board, recipe: Recipe, with_mcp: bool) -> Json:
    steps = {f"Save this skill as {recipe.skill_path}": recipe.skill.rstrip()}
    if with_mcp:
        steps["Register the MCP server"] = shlex.join(recipe.mcp_commands[-1])
    if table := _missing_table(board.config, recipe):
        steps[f"Add this to {board.config.path}"] = table.rstrip()
    registration = ["agent", "set", recipe.agent]
    if recipe.runner is None:
        registration += ["--transport", _existing_transport(board.config) or _NEW_TRANSPORT]
    steps["Register the agent"] = recipe.launch.shell_line(*registration)
    sections = [
        f"==> {number}. {title}\n{body}" for number, (title, body) in enumerate((steps | _last_step(recipe)).items(), 1)
    ]
    text = "\n\n".join([*sections, "Nothing was written. Add --write to do all but the last step."])
    return {"agent_id": recipe.agent, "text": text, "warnings": _warnings(board, recipe, with_mcp)}


def carry_out(board: Board, recipe: Recipe, with_mcp: bool, force: bool) -> Json:
    """Can be repeated. What is likeliest to fail comes first, so that a failure seldom leaves half of it done."""
    if recipe.launch.secrets:
        raise Invalid(_password_advice(board, recipe))
    if not force and recipe.skill_path.exists() and recipe.skill_path.read_bytes() != recipe.skill.encode():
        raise Conflict(f"{recipe.skill_path} holds another skill, so nothing was written", "--force replaces it.")
    table = _missing_table(board.config, recipe)
    section = table and _as_addition(board.config, table)
    done, left = [], _last_step(recipe)
    if with_mcp and shutil.which(recipe.mcp_commands[-1][0]):
        _register_mcp(recipe)
        done.append(f"Registered the MCP server with {recipe.mcp_commands[-1][0]}")
    elif with_mcp:
        title = f"Register the MCP server, once {recipe.mcp_commands[-1][0]} is on the PATH"
        left = {title: shlex.join(recipe.mcp_commands[-1])} | left
    _write(recipe.skill_path, "w", recipe.skill)
    done.append(f"Wrote {recipe.skill_path}")
    if section:
        _write(board.config.path, "a", section)
        done.append(f"Added {section.split()[0]} to {board.config.path}")
    with board.write() as tx:
        save_agent(tx, recipe.agent, {} if recipe.runner else {"transport": _existing_transport(board.config)})
    done.append(f"Registered the agent {recipe.agent}")
    text = "\n\n".join(["\n".join(done), *(f"==> Still to do: {title}\n{body}" for title, body in left.items())])
    return {"agent_id": recipe.agent, "done": done, "text": text, "warnings": _warnings(board, recipe, with_mcp)}


def agent_named(typed: str) -> str:
    try:
        agent = parse_agent_id(typed)
    except ValueError as error:
        raise Invalid(f"--agent: {error}") from None
    if agent.lower() in (HUMAN, SYSTEM):
        raise Invalid(f"The id {agent} is reserved, and no program may work under it", "Choose another with --agent.")
    return agent


def _last_step(recipe: Recipe) -> dict[str, str]:
    if recipe.runner is None:
        return {"Keep a scheduler running, to wake it": recipe.launch.shell_line("scheduler", "run", "--loop")}
    command = recipe.launch.shell_line("work", "--as", recipe.agent)
    return {"Start a worker, in the folder that it should work in (`taskctl up` starts it too)": command}


def _warnings(board: Board, recipe: Recipe, with_mcp: bool) -> list[str]:
    warnings = [_password_advice(board, recipe)] if recipe.launch.secrets else []
    if with_mcp and recipe.runner is None:
        warnings.append(
            f"OpenClaw offers an MCP server to all of its agents, and this one acts as {recipe.agent}. "
            "With several agents, use --no-mcp: the skill is enough."
        )
    return warnings


def _password_advice(board: Board, recipe: Recipe) -> str:
    return (
        f"{' and '.join(recipe.launch.secrets)} holds a password, which is not copied into other programs' settings. "
        f"Put the whole URL in {board.config.path} as [database] url instead."
    )


def _existing_transport(config: HostConfig) -> str | None:
    transports = config.file.transports.items()
    return next((name for name, one in transports if one.kind == "openclaw" and not one.target and name != HUMAN), None)


def _missing_table(config: HostConfig, recipe: Recipe) -> str | None:
    """What `config.toml` lacks for this program."""
    if recipe.runner is None:
        return None if _existing_transport(config) else _TRANSPORT_SECTION
    if (worker := config.file.workers.get(recipe.agent)) is None:
        return f'[workers.{tomlkit.key(recipe.agent).as_string()}]\nrunner = "{recipe.runner}"\n'
    if worker.runner != recipe.runner:
        raise Conflict(
            f"[workers.{recipe.agent}] in {config.path} runs another program, so nothing was written",
            "Edit that table, or name another agent with --agent.",
        )
    return None


def _as_addition(config: HostConfig, table: str) -> str:
    """It is appended as text, which keeps the file's comments."""
    present = config.path.read_text(encoding="utf-8-sig") if config.path.exists() else ""
    section = ("\n" if present else "") + table
    try:
        tomllib.loads(present + section)
    except tomllib.TOMLDecodeError:
        heading, setting = table.splitlines()
        hint = f"Add a table with {setting} by hand, then repeat this."
        raise Conflict(f"{heading} cannot be added to {config.path}", hint) from None
    return section


def _register_mcp(recipe: Recipe) -> None:
    finished = [run_program(command) for command in recipe.mcp_commands][-1]
    if finished.returncode:
        said = one_line((finished.stderr or finished.stdout)[-400:], 400)
        raise Unavailable(f"{finished.args[0]} did not register the MCP server: {said}", "--no-mcp skips this step.")


def _write(path: Path, mode: str, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.touch(0o600)
        with path.open(mode, encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Invalid(f"Cannot write {path}: {error.strerror}") from None
