"""How a worker is to run its program: its table in `config.toml`, overridden by the command line."""

import os

from taskctl.config.host import HostConfig, WorkerConfig
from taskctl.errors import Invalid
from taskctl.formats.jsonio import Json
from taskctl.programs.guarded import GRACE_SECONDS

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
        given |= {"runner": None, "command": program, "args": []}
    elif not table:
        raise Invalid(
            f"No program was given, and {config.path} has no [workers.{agent}]",
            "Add --runner claude, --runner codex, or -- PROGRAM.",
        )
    return Options.parse(table | given)


def _table(config: HostConfig, agent: str) -> Json:
    """Its paths are relative to `config.toml`."""
    if (worker := config.file.workers.get(agent)) is None:
        return {}
    table = worker.given()
    paths = {name: str(config.path.parent / os.path.expanduser(table[name])) for name in _PATHS if name in table}
    return table | paths | ({"command": config.argv(worker.command)} if worker.command else {})
