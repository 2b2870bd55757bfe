"""For commands whose result is a file or a page of prose, which a pipe must not turn into JSON."""

import sys

from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.formats.jsonio import Json
from taskctl.formats.text import printable


def show_text(result: Json) -> None:
    """Prints `text`, and any `warnings` on stderr. Only `--json` gives the whole result."""
    if current().forced_format in ("json", "jsonl"):
        show(result)
        return
    print(printable(result["text"]), flush=True)
    for warning in result.get("warnings", ()):
        print(f"Warning: {printable(warning)}", file=sys.stderr)
