"""The main views, as text. After a change that is meant, run `make snapshots` and read the diff."""

import os
import re
from pathlib import Path

import pytest

from taskctl.tui.api import Api
from tests.shop import NO_SETTINGS
from tests.tui import scene

SNAPSHOTS = Path(__file__).with_name("snapshots")
# In order: a view's name, the keys that lead to it from the one before, and the last thing that it draws.
VIEWS = [
    ("overview", "", "today 0"),
    ("report", "tab", "Waiting"),
    ("board", "2", "Paginate"),
    ("tasks", "3", "1 of"),
    ("new-task", "n", "What is to be done"),
    ("task", "escape enter", "Description"),
    ("log", "v", "12 passed"),
    ("agents", "escape 4", "1 of"),
    ("inbox", "5", "asks for review"),
    ("diff", "=", "item.quantity"),
    ("answer", "escape j r", "Archive it first"),
    ("cost", "escape 8 ] ]", "coder"),
    ("budgets", "]", "Spent"),
    ("help", "2 ?", "Everywhere"),
]


@pytest.fixture(scope="module")
def morning(make_fleet):
    with make_fleet("sqlite") as fleet, pytest.MonkeyPatch.context() as patch:
        for name, value in NO_SETTINGS.items():
            patch.setenv(name, value)
        scene.fill(fleet)
        yield fleet


def screen_of(ui):
    """A commit's name depends on the time at which it was made."""
    return re.sub(r"(?<=· )[0-9a-f]{8}\b", "c0ffee00", "".join(f"{line.rstrip()}\n" for line in ui.lines))


@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=lambda size: "{}x{}".format(*size))
def test_the_main_views_look_as_they_did(morning, tui, size, monkeypatch):
    monkeypatch.setattr(Api, "now", scene.NOW)
    ui, folder = tui(morning, size=size), SNAPSHOTS / "{}x{}".format(*size)
    for name, keys, last in VIEWS:
        ui.press(keys).see(last).rest()
        snapshot = folder / f"{name}.txt"
        if os.environ.get("UPDATE_SNAPSHOTS"):
            folder.mkdir(parents=True, exist_ok=True)
            snapshot.write_text(screen_of(ui), encoding="utf-8")
        assert screen_of(ui) == snapshot.read_text(encoding="utf-8"), f"{name} has changed. If meant: make snapshots"
