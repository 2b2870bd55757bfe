from typing import Annotated, Literal

import typer

from taskctl.cli.completion import complete_agent
from taskctl.cli.invocation import current
from taskctl.cli.text_output import show_text
from taskctl.programs.own_process import require_own_process


def command(
    program: Annotated[
        Literal["openclaw", "claude", "codex"], typer.Argument(case_sensitive=False, help="The agent's program.")
    ],
    agent: Annotated[
        str | None,
        typer.Option(
            "--agent", help="Its id. Default: the caller, or main, claude or codex.", autocompletion=complete_agent
        ),
    ] = None,
    write: Annotated[bool, typer.Option("--write", help="Carry out the steps.")] = False,
    mcp: Annotated[bool, typer.Option("--mcp/--no-mcp", help="Whether to register the MCP server.")] = True,
    force: Annotated[bool, typer.Option("--force", help="Replace a skill file that differs.")] = False,
) -> None:
    """Show how to connect an agent program: its skill, MCP registration, and transport or worker.

    Writes nothing without --write.

    Example: taskctl setup claude --agent coder --write
    """
    require_own_process()
    from taskctl.formats.values import HUMAN
    from taskctl.onboarding import setup
    from taskctl.onboarding.launch import launch_for
    from taskctl.onboarding.recipes import DEFAULT_AGENTS, recipe_for

    board = current().operator_board("setup --write") if write else current().board()
    if agent is None:
        agent = DEFAULT_AGENTS[program] if board.caller == HUMAN else board.caller
    recipe = recipe_for(program, setup.agent_named(agent), board, launch_for(board))
    show_text(setup.carry_out(board, recipe, mcp, force) if write else setup.describe(board, recipe, mcp))
