"""What widgets ask of the screen and the app. They post these, and import neither."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field

from textual.message import Message

from taskctl.errors import TaskctlError
from taskctl.formats.jsonio import Json


@dataclass
class Navigation(Message):
    """Its sender waits for `arrived`, so that keys typed ahead reach the new view and not the old."""

    arrived: asyncio.Event = field(default_factory=asyncio.Event, kw_only=True)


@dataclass
class ShowPage(Navigation):
    tab: str
    # None for the page that the tab last showed.
    page: str | None = None
    filters: Json | None = None
    # The key of the row to put the cursor on.
    row: Hashable = None


@dataclass
class OpenTask(Navigation):
    task: Json


@dataclass
class GoBack(Navigation):
    pass


@dataclass
class Done(Message):
    """What a command did, in words made from the tool's result."""

    text: str
    warnings: Sequence[str] = ()


@dataclass
class Note(Message):
    """Something to know, where nothing was done."""

    text: str


@dataclass
class Copy(Message):
    text: str


class Edited(Message):
    """A dialog may have gained or lost something that closing it would lose."""


@dataclass
class Failed(Message):
    error: TaskctlError


@dataclass
class OutOfReach(Message):
    error: TaskctlError


@dataclass
class PressKey(Message):
    """A click that stands for a key."""

    key: str


@dataclass
class RunCommand(Message):
    run: Callable[[], Awaitable[object] | None]


class CommandsChanged(Message):
    """The footer is out of date."""
