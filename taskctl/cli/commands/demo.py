import math
import signal
import sys
import threading
from contextlib import suppress
from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import print_lines
from taskctl.errors import Invalid, TaskctlError
from taskctl.programs.own_process import require_own_process

_WATCHABLE_PACE_SECONDS = 1.5
_PATIENCE_SECONDS = 90


def command(
    database_url: Annotated[
        str | None, typer.Option(metavar="URL", help="An empty PostgreSQL database to run on. The board stays there.")
    ] = None,
    tui: Annotated[bool, typer.Option("--tui", help="Watch it on the live board, at a slower pace.")] = False,
) -> None:
    """Watch three scripted agents ship a small API, on a throwaway board.

    They are real processes, woken by the real scheduler. Your own board and config.toml are not touched.

    Example: taskctl demo --tui
    """
    require_own_process()
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    (_watch if tui else _narrate)(database_url)


def _narrate(database_url: str | None) -> None:
    from taskctl.demo.narration import Narrator
    from taskctl.demo.stage import throwaway_board
    from taskctl.demo.story import AGENTS, Story
    from taskctl.tools.session import Session

    with throwaway_board(database_url, 0) as board:
        if current().forced_format in ("json", "jsonl"):
            Story(board, lambda event: print_lines([event]), 0, _PATIENCE_SECONDS).play()
            return
        narrator = Narrator(Session(board))
        narrator.say(f"A throwaway board on {board.engine.name}, with the scripted agents {', '.join(AGENTS)}.\n")
        ending = Story(board, narrator.tell, 0, _PATIENCE_SECONDS).play()
        narrator.say(f"\nAll {ending['done']} tasks are done. To watch it on the live board: taskctl demo --tui")


def _watch(database_url: str | None) -> None:
    from taskctl.demo.stage import throwaway_board
    from taskctl.demo.story import Story
    from taskctl.tools.session import Session
    from taskctl.tui.app import run_tui

    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Invalid("--tui needs a terminal", "Without --tui, the demo prints what happens.")
    with throwaway_board(database_url, _WATCHABLE_PACE_SECONDS) as board:

        def play() -> None:
            # The person at the board may take the story another way, or leave before its end.
            with suppress(TaskctlError):
                Story(board, lambda _event: None, _WATCHABLE_PACE_SECONDS, math.inf).play()

        threading.Thread(target=play, daemon=True).start()
        run_tui(Session(board))
