"""The TUI in a browser, and the pages for a phone, at /dashboard/, behind a login that takes a token."""

import asyncio
import re
import secrets
import time
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.resources import files
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.typedefs import Handler

from taskctl.admin.tokens import agent_for_token
from taskctl.errors import Forbidden, TaskctlError
from taskctl.server import dashboard_pages as pages
from taskctl.server.dashboard_terminal import Terminal
from taskctl.server.exchange import out_of_reach
from taskctl.server.pages.board import board_routes
from taskctl.server.pages.rendering import see_other
from taskctl.store.board import Board
from taskctl.tools.session import Session

PREFIX = "/dashboard"
COOKIE = "taskctl_dashboard"
# Each open dashboard is a process of its own.
MOST_OPEN, MOST_OPEN_FOR_A_TOKEN = 24, 8
_MOST_LOGINS_FOR_A_TOKEN = 20
_LOGIN_SECONDS = 7 * 24 * 3600
# Where a login may lead on to.
_PLAIN_PAGE = re.compile(PREFIX + "/(home|report|new|terminal|(tasks|escalations)/[0-9]+)")
_HEADERS = {
    # The terminal emulator writes its own styles.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "font-src 'self'; img-src data:; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass
class _Login:
    """The cookie holds only a random key to this, so the token stays in the server's memory."""

    token: str = field(repr=False)
    agent: str
    ends_at: float


_LOGIN = web.RequestKey("login", _Login)


def add_dashboard(app: web.Application, board: Board) -> None:
    dashboard = _Dashboard(board)
    inner = web.Application(middlewares=[dashboard.guard], client_max_size=4096)
    inner.add_routes(
        [
            web.get("", to_dashboard),
            web.get("/", dashboard.page),
            web.get("/terminal", dashboard.page),
            *board_routes(lambda request: Session(replace(board, caller=request[_LOGIN].agent))),
            web.get("/login", to_dashboard),
            web.post("/login", dashboard.log_in),
            web.post("/logout", dashboard.log_out),
            web.get("/{socket:ws|ws-light}", dashboard.socket),
            web.get("/download/{key}", dashboard.download),
            web.get("/page.js", _script),
            web.static("/static", str(files("textual_serve") / "static")),
        ]
    )
    inner.on_response_prepare.append(_add_headers)
    app.add_subapp(PREFIX, inner)


async def to_dashboard(_request: web.Request) -> web.Response:
    return see_other(f"{PREFIX}/")


async def _script(_request: web.Request) -> web.Response:
    return web.Response(text=pages.SCRIPT, content_type="text/javascript")


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _html(page: str, status: int = 200) -> web.Response:
    return web.Response(text=page, status=status, content_type="text/html")


def _is_from_another_site(request: web.Request) -> bool:
    """Browsers name the origin of every POST and WebSocket. SameSite alone would trust other ports of this host."""
    origin = request.headers.get("Origin")
    return origin is not None and origin.lower() not in (f"{it}://{request.host.lower()}" for it in ("http", "https"))


class _Dashboard:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._logins: dict[str, _Login] = {}
        self._open: dict[Terminal, _Login] = {}

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if _is_from_another_site(request):
            return web.Response(status=403, text="The request came from another site. A proxy must pass Host on.")
        try:
            if request.path not in (PREFIX, f"{PREFIX}/login"):
                request[_LOGIN] = await self._require_login(request)
            return await handler(request)
        except Forbidden:
            return _html(pages.login(then=request.path), 200 if request.path == f"{PREFIX}/" else 401)
        except TaskctlError as error:
            return _html(pages.login(out_of_reach(error).message), 503)

    async def _require_login(self, request: web.Request) -> _Login:
        login = self._logins.get(request.cookies.get(COOKIE, ""))
        if login is None or login.ends_at < time.time():
            raise Forbidden("Not logged in")
        await asyncio.to_thread(agent_for_token, self._board, login.token)
        return login

    async def log_in(self, request: web.Request) -> web.Response:
        form = dict(parse_qsl((await request.read()).decode(errors="replace")))
        token, then = form.get("token", "").strip(), form.get("then", "")
        try:
            agent = await asyncio.to_thread(agent_for_token, self._board, token)
        except Forbidden as error:
            return _html(pages.login(error.message, then), 401)
        for key in [key for key, it in self._logins.items() if it.token == token][: 1 - _MOST_LOGINS_FOR_A_TOKEN]:
            del self._logins[key]
        key = secrets.token_urlsafe(32)
        self._logins[key] = _Login(token, agent, time.time() + _LOGIN_SECONDS)
        response = see_other(then if _PLAIN_PAGE.fullmatch(then) else f"{PREFIX}/")
        # Behind a proxy that ends TLS, only the origin says that the browser used it.
        is_secure = request.secure or request.headers.get("Origin", "").startswith("https:")
        response.set_cookie(COOKIE, key, path=PREFIX, httponly=True, samesite="Strict", secure=is_secure)
        return response

    async def log_out(self, request: web.Request) -> web.Response:
        self._logins.pop(request.cookies[COOKIE], None)
        response = await to_dashboard(request)
        response.del_cookie(COOKIE, path=PREFIX)
        return response

    async def page(self, request: web.Request) -> web.Response:
        if request.path == f"{PREFIX}/" and "Mobi" in request.headers.get("User-Agent", ""):
            return see_other(f"{PREFIX}/home")
        return _html(pages.terminal(request[_LOGIN].agent))

    async def socket(self, request: web.Request) -> web.StreamResponse:
        login = request[_LOGIN]
        if (
            len(self._open) >= MOST_OPEN
            or sum(it.token == login.token for it in self._open.values()) >= MOST_OPEN_FOR_A_TOKEN
        ):
            return web.Response(
                status=503, text=f"The limit is {MOST_OPEN} open dashboards, {MOST_OPEN_FOR_A_TOKEN} for a token."
            )
        terminal = Terminal(login.agent, light=request.match_info["socket"] == "ws-light")
        self._open[terminal] = login
        try:
            return await terminal.serve(request, partial(self._require_login, request), self._board.stop)
        finally:
            del self._open[terminal]

    async def download(self, request: web.Request) -> web.StreamResponse:
        for terminal, login in list(self._open.items()):
            if login is request[_LOGIN] and (response := await terminal.download(request)) is not None:
                return response
        raise web.HTTPNotFound
