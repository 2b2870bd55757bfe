"""Keeps this host's secrets out of what an agent writes on the board."""

from typing import TYPE_CHECKING, Any

from taskctl.config.host import load_config
from taskctl.formats.jsonio import Json

if TYPE_CHECKING:
    from taskctl.formats.redaction import Redactor
    from taskctl.store.transaction import RowSink
    from taskctl.tools.session import Client

# The parameters that hold an agent's own words. Others, such as a webhook's secret, may be meant to hold one.
_PROSE = {"title", "description", "metadata", "note", "notes", "content", "reason", "message", "options", "tasks"}
_PROSE |= {"done", "not_done", "decisions", "constraints", "next_action"}


class RedactingClient:
    def __init__(self, client: "Client") -> None:
        self._client = client

    def call(self, tool: str, arguments: Any = None, *, sink: "RowSink | None" = None) -> Json:
        prose = _PROSE | {"value"} if tool == "output_record" else _PROSE
        if isinstance(arguments, dict) and (names := prose & arguments.keys()):
            from taskctl.config.secrets import redactor_for
            from taskctl.formats.limits import check_values

            check_values(arguments)
            redactor = redactor_for(load_config())
            arguments = arguments | {name: _redacted(arguments[name], redactor) for name in names}
        return self._client.call(tool, arguments, sink=sink)


def _redacted(value: Any, redactor: "Redactor") -> Any:
    if isinstance(value, dict):
        return {name: _redacted(part, redactor) for name, part in value.items()}
    if isinstance(value, list):
        return [_redacted(part, redactor) for part in value]
    return redactor.redact(value) if isinstance(value, str) else value
