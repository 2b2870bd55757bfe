"""What taskctl knows of an agent program: how to start it, and how to read the JSON lines that it prints."""

import json
import re
import textwrap
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taskctl.formats.jsonio import Json
from taskctl.formats.text import count, one_line
from taskctl.worker.troubles import Trouble

TOKEN_KINDS = ("input_tokens", "cached_tokens", "output_tokens")
_RESULT_LINES, _RESULT_WIDTH = 30, 300
_MOST_REFUSED_CALLS = 20
# It becomes a part of a command line and of a file's name.
_SESSION_ID = re.compile(r"\w[\w.-]{0,99}")


@dataclass(frozen=True)
class Start:
    """What a command line must provide for."""

    agent: str
    # How the prompt spells `taskctl`, and the folder through which that command reaches the worker.
    taskctl: str
    relay: Path
    # What that command needs in its environment.
    variables: dict[str, str]
    # The command lines of the task's checks.
    checks: list[str]
    more_arguments: list[str]
    session_id: str | None
    allowance_usd: float | None


class Runner(ABC):
    """An instance reads the output of one process."""

    def __init__(self, spent_before: Counter[str] | None = None) -> None:
        """`spent_before` is what earlier runs used in a session that is being resumed."""
        self.spent_before = spent_before
        self.tokens: Counter[str] = Counter()
        self.cost_usd: float | None = None
        self.model: str | None = None
        self.session_id: str | None = None
        self.refused_calls: list[str] = []
        # Its closing message, or the error with which it ended.
        self.answer = ""
        self.trouble: Trouble | None = None
        self.is_over_budget = False
        # For how many seconds it has been trying to reach its provider, if it would do so for ever.
        self.offline_seconds = 0.0

    @staticmethod
    @abstractmethod
    def command(start: Start) -> list[str]:
        """It reads its prompt from stdin."""

    @staticmethod
    @abstractmethod
    def recognises(event: Json) -> bool:
        """Whether a program whose output opens with this line is this one."""

    @abstractmethod
    def read(self, event: Json) -> str | None:
        """Returns the line as a person reads it, or None if it is not worth keeping at all."""

    @abstractmethod
    def read_session(self, *, has_ended: bool) -> None:
        """Takes what the output lacks from the file in which the program keeps its session."""

    def usage(self) -> Json:
        tokens = {kind: max(0, self.tokens[kind]) for kind in TOKEN_KINDS} if self.session_id else {}
        cost = round(self.cost_usd or 0, 9)
        named = {"model": self.model and one_line(self.model), "session_id": self.session_id}
        return tokens | named | {"cost_usd": cost if cost > 0 else None}

    def note_session(self, session_id: str) -> None:
        self.session_id = session_id if _SESSION_ID.fullmatch(session_id) else None

    def note_refusal(self, call: str) -> None:
        # A word that was cut may be the start of a secret, which redaction would no longer know.
        line = re.sub(r"\S*…\Z", "…", one_line(call))
        if line not in self.refused_calls and len(self.refused_calls) < _MOST_REFUSED_CALLS:
            self.refused_calls.append(line)


def call_step(tool: str, arguments: Any) -> str:
    match arguments:
        case {"command": str(command)} | {"cmd": str(command)}:
            return f"$ {command}"
        case {"file_path": str(path)}:
            return f"> {tool} {path}"
    return f"> {tool} {one_line(json.dumps(arguments, ensure_ascii=False), 300)}"


def result_step(text: str) -> str:
    lines = text.strip("\n").split("\n")
    shown = [line if len(line) <= _RESULT_WIDTH else line[:_RESULT_WIDTH] + "…" for line in lines[:_RESULT_LINES]]
    more = [f"… {count(len(lines) - len(shown), 'more line')} with --raw"] if len(lines) > len(shown) else []
    return textwrap.indent("\n".join(shown + more), "  ")


def text_of(content: str | list[Json] | None) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content or [])
