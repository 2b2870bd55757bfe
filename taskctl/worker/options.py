"""How a worker is to run its program: its table in `config.toml`, overridden by the command line."""

import os

from taskctl.config.host import HostConfig, WorkerConfig
from taskctl.errors import Invalid
from taskctl.formats.documents import read_text
from taskctl.formats.jsonio import Json
from taskctl.programs.guarded import GRACE_SECONDS
from taskctl.worker.briefing import INSTRUCTIONS_BYTES

_LONGEST_RENEWAL_GAP_SECONDS = 20
_PATHS = ("instructions", "cwd")


class Options(WorkerConfig):
    @property
    def renewal_gap_seconds(self) -> float:
        return min(_LONGEST_RENEWAL_GAP_SECONDS, self.lease * 60 / 5)

    @property
    def grace_seconds(self) -> float:
        """Between asking the program to end and killing it."""
        return min(GRACE_SECONDS, self.lease * 60 / 8)

    def deadline(self, renewed_at: float) -> float:
        """When to start ending the program, so that it is gone before a lease renewed at that time can lapse."""
        return renewed_at + self.lease * 60 - 2 * self.grace_seconds


def options_for(config: HostConfig, agent: str, program: list[str], flags: Json) -> Options:
    """`program` is what followed `--`, and `flags` holds None for each option that was not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    table = _table(config, agent)
    if "runner" in given:
        kept = table.get("args", []) if table.get("runner") == given["runner"] else []
        given |= {"command": [], "args": program or kept}
    elif program:
        # Typed here, a relative path means a file here, wherever the program is to run.
        found = os.path.abspath(program[0]) if os.sep in program[0] else program[0]
        given |= {"runner": None, "command": [found, *program[1:]], "args": []}
    elif not table:
        raise Invalid(
            f"No program was given, and {config.path} has no [workers.{agent}]",
            "Add --runner claude, --runner codex, or -- PROGRAM.",
        )
    options = Options.parse(table | given)
    if options.runner and options.json_input:
        raise Invalid("--json-input is for your own programs: a runner takes a prompt")
    if options.cwd and not os.path.isdir(options.cwd):
        raise Invalid(f"cwd: there is no folder {options.cwd}")
    return options


def read_instructions(options: Options) -> str:
    text = read_text(options.instructions).replace("\r\n", "\n").strip() if options.instructions else ""
    if "\0" in text:
        raise Invalid(f"{options.instructions} is not UTF-8 text", "Save it as UTF-8.")
    if len(text.encode()) > INSTRUCTIONS_BYTES:
        raise Invalid(
            f"{options.instructions} is longer than the limit of {INSTRUCTIONS_BYTES:,} bytes for instructions",
            "Shorten it, and have it name a file that holds the rest.",
        )
    return text


def _table(config: HostConfig, agent: str) -> Json:
    """Its paths are relative to `config.toml`."""
    if (worker := config.file.workers.get(agent)) is None:
        return {}
    table = worker.given()
    paths = {name: str(config.path.parent / os.path.expanduser(table[name])) for name in _PATHS if name in table}
    return table | paths | ({"command": config.argv(worker.command)} if worker.command else {})
