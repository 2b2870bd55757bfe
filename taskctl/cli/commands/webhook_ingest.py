import base64
import sys
from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.errors import Invalid
from taskctl.formats import limits
from taskctl.programs.own_process import require_own_process


def command(
    slug: Annotated[str, typer.Argument(metavar="SLUG", help="The source.")],
    header: Annotated[
        list[str] | None, typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="A request header.")
    ] = None,
) -> None:
    """Take in a body from stdin as if its source had sent it. No signature is needed.

    Example: taskctl webhook ingest github -H 'X-GitHub-Event: issues' < event.json
    """
    require_own_process()
    if not all(":" in line for line in header or ()):
        raise Invalid("--header: write it as 'NAME: VALUE'")
    if sys.stdin.isatty():
        raise Invalid("The body comes from stdin", "Add: < event.json")
    body = sys.stdin.buffer.read(limits.WEBHOOK_BODY_BYTES + 1)
    if len(body) > limits.WEBHOOK_BODY_BYTES:
        raise Invalid("The body is larger than the limit of 25 MiB")
    headers = dict(line.split(":", 1) for line in header or ())
    arguments = {"slug": slug, "body_base64": base64.b64encode(body).decode(), "headers": headers}
    show(current().call("webhook_ingest", arguments))
