"""Templates in, responses out, and the forms that come back."""

from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl
from zoneinfo import ZoneInfo

from aiohttp import web

from taskctl.errors import Forbidden, NotFound
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count, printable
from taskctl.formats.times import local_text, span_text
from taskctl.formats.usage import dollars
from taskctl.formats.values import PRIORITY_NAMES
from taskctl.server.exchange import BodyReader
from taskctl.tools.session import Session

if TYPE_CHECKING:
    import jinja2

Form = dict[str, str]
_FORMS = BodyReader(4 * 1024 * 1024)


@cache
def _templates() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        # Markup, which only our own macros make, is a subclass of str.
        finalize=lambda value: printable(value) if type(value) is str else "" if value is None else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"count": count, "dollars": dollars, "zip": zip, "priorities": PRIORITY_NAMES}
    environment.filters |= {
        "ago": jinja2.pass_context(lambda page, moment: _ago(page["board"], moment)),
        "local": jinja2.pass_context(lambda page, moment: _local(page["board"], moment)),
    }
    return environment


def _ago(board: Json, moment: str) -> str:
    span = datetime.fromisoformat(board["now"]) - datetime.fromisoformat(moment)
    return f"{span_text(span)} ago" if span.total_seconds() >= 60 else "just now"


def _local(board: Json, moment: str) -> str:
    return local_text(datetime.fromisoformat(moment), ZoneInfo(board["timezone"]))


def page(template: str, status: int = 200, /, **values: Any) -> web.Response:
    text = _templates().get_template(f"{template}.html").render(values)
    return web.Response(text=text, status=status, content_type="text/html")


def see_other(path: str) -> web.Response:
    return web.Response(status=303, headers={"Location": path})


async def read_form(request: web.Request) -> Form:
    body = await _FORMS.read(request)
    _FORMS.release(body)
    # Browsers send every line end as CRLF.
    return {name: value.replace("\r\n", "\n") for name, value in parse_qsl(body.decode(errors="replace"))}


def if_available(session: Session, tool: str, **arguments: Any) -> Json | None:
    """For a part of a page that the visitor may not read, or that this host does not have."""
    with suppress(Forbidden, NotFound):
        return session.call(tool, arguments)
    return None
