from contextlib import ExitStack

import pytest

from taskctl.tui import keyboard, main_screen
from tests.tui.driver import Driver


@pytest.fixture
def board(sqlite_fleet):
    return sqlite_fleet


@pytest.fixture
def tui(monkeypatch):
    """`tui(fleet)` opens the app. Name this fixture after the fleet's, so that it closes first."""
    monkeypatch.setattr(keyboard, "_PATIENCE_SECONDS", 60)
    # On a busy machine, a message could fade before a test had read it.
    monkeypatch.setattr(keyboard, "_COPIED_SECONDS", 60)
    monkeypatch.setattr(main_screen, "_MESSAGE_SECONDS", 60)
    with ExitStack() as stack:

        def start(fleet, by="human", size=(80, 24), client=None):
            session = fleet.session(by)
            stack.callback(session.board.stop.set)
            return stack.enter_context(Driver(client or session, size))

        yield start
