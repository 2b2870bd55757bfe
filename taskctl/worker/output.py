"""What one run's program prints, on its way to the board: its log, its usage, and its last words."""

import json
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from taskctl.errors import Invalid
from taskctl.formats.chunks import ChunkQueue
from taskctl.formats.jsonio import Json
from taskctl.formats.limits import storable
from taskctl.formats.redaction import Redactor
from taskctl.formats.usage import Usage
from taskctl.programs.capture import STDERR, STDOUT, Tail
from taskctl.worker.claude import Claude
from taskctl.worker.codex import Codex
from taskctl.worker.runner import Runner
from taskctl.worker.troubles import Trouble, trouble_at_end

RUNNERS: dict[str, type[Runner]] = {"claude": Claude, "codex": Codex}
_LONGEST_JSON_LINE = 32 * 1024 * 1024
# A line or a file that is not as its runner expects is only text.
_UNREADABLE = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError, OSError)


class Output:
    """One thread adds to it, while another takes reports from it."""

    def __init__(self, run_id: int, redactor: Redactor, has_used_more: threading.Event) -> None:
        self.run_id, self.redactor, self._has_used_more = run_id, redactor, has_used_more
        self.chunks = ChunkQueue()
        self._facts: Json = {}
        self._reported_facts: Json = {}
        self.start(None, None)

    def start(self, runner_name: str | None, spent_before: Counter[str] | None) -> None:
        """For each process of the run. With no runner, the lines themselves may show one."""
        self.runner = RUNNERS[runner_name](spent_before) if runner_name else None
        self._candidates = [] if runner_name else [kind() for kind in RUNNERS.values()]
        self._tails = {STDOUT: Tail(), STDERR: Tail()}
        # A line of stdout that may turn out to be JSON.
        self._line: list[str] = []
        self._line_length, self._is_at_line_start = 0, True

    def add(self, stream: str, text: str) -> None:
        if stream == STDERR:
            return self._add_text(stream, text)
        while text:
            if not (self._line or (self._is_at_line_start and text[0] == "{")):
                plain = text[: text.find("\n{") + 1] or text
                self._add_text(STDOUT, plain)
                self._is_at_line_start, text = plain[-1] == "\n", text[len(plain) :]
                continue
            part, newline, text = text.partition("\n")
            self._line.append(part + newline)
            self._line_length += len(part)
            if newline or self._line_length > _LONGEST_JSON_LINE:
                self._end_line()
        return None

    def look_around(self, *, has_ended: bool = False) -> None:
        """Call it now and then, and at the end of each process."""
        if has_ended and self._line:
            self._end_line()
        if self.runner:
            with suppress(*_UNREADABLE):
                self.runner.read_session(has_ended=has_ended)
            self._note_facts(self.runner)

    def last_words(self) -> Json:
        stdout, stderr = str(self._tails[STDOUT]), str(self._tails[STDERR])
        if self.runner and self.runner.answer:
            stdout = str(Tail(self._clean(str(self.runner.answer))))
        return {"stdout": stdout, "stderr": stderr}

    def trouble(self) -> Trouble | None:
        """What the program last complained of. It counts only if the program has failed."""
        if found := self.runner.trouble if self.runner else None:
            return replace(found, words=self._clean(found.words)[:1000])
        if self.runner and self.runner.session_id:
            return None
        return trouble_at_end(**self.last_words())

    def report(self, size: int) -> Json | None:
        """What the board lacks, with about that many characters of the log, as `worker.progress` takes it."""
        facts = self._facts if self._facts != self._reported_facts else {}
        chunks = [chunk.given() for chunk in self.chunks.waiting(size)]
        return {"run_id": self.run_id, "chunks": chunks} | facts if chunks or facts else None

    def confirm(self, report: Json) -> None:
        if report["chunks"]:
            self.chunks.confirm(report["chunks"][-1]["offset"])
        if "usage" in report:
            self._reported_facts = {name: report[name] for name in ("usage", "refused_calls")}

    def _add_text(self, stream: str, text: str) -> None:
        self._tails[stream].add(text)
        self.chunks.add(text)

    def _end_line(self) -> None:
        line, self._line, self._line_length = "".join(self._line), [], 0
        self._is_at_line_start = line.endswith("\n")
        try:
            event = json.loads(line)
            self.runner = runner = self.runner or next(it for it in self._candidates if it.recognises(event))
            step = runner.read(event) if "type" in event else line.removesuffix("\n")
        except (StopIteration, *_UNREADABLE):
            return self._add_text(STDOUT, line)
        if step is not None:
            # Decoding may have uncovered a secret.
            step = step and self._clean(step) + "\n"
            self._tails[STDOUT].add(step)
            self.chunks.add(line, step)
        return self._note_facts(runner)

    def _note_facts(self, runner: Runner) -> None:
        with suppress(Invalid, *_UNREADABLE):
            facts = {"usage": runner.usage(), "refused_calls": list(map(self._clean, runner.refused_calls))}
            if facts != self._facts:
                Usage.parse(facts["usage"])
                self._facts = facts
                self._has_used_more.set()

    def _clean(self, text: str) -> str:
        return storable(self.redactor.redact(text))
