"""The routes, and what holds for every request."""

import asyncio

from aiohttp import web
from aiohttp.typedefs import Handler

from taskctl.errors import Invalid, NotFound, TaskctlError, Unavailable, as_taskctl_error
from taskctl.server.api import Api
from taskctl.server.callers import Callers
from taskctl.server.dashboard import PREFIX as DASHBOARD
from taskctl.server.dashboard import add_dashboard, to_dashboard
from taskctl.server.exchange import error_reply, log, out_of_reach, reply
from taskctl.server.hooks import Hooks
from taskctl.server.pages.links import link_routes
from taskctl.server.writer import Writer
from taskctl.store.board import Board
from taskctl.store.lock_holder import Locked


class Server:
    def __init__(self, board: Board) -> None:
        writer = Writer(board)
        self._callers = Callers(board, writer)
        self._in_hand = 0
        self._idle = asyncio.Event()
        self._idle.set()
        api, hooks = Api(self._callers), Hooks(board, writer)
        self.app = web.Application(middlewares=[self._around])
        self.app.add_routes(
            [
                web.post("/webhooks/{slug}", hooks.post),
                web.post("/webhooks/{slug}/", hooks.post),
                web.post("/api/tools/{tool}", api.call_tool),
                web.get("/api/events", api.events, allow_head=False),
                web.get("/api/openapi.json", api.openapi),
                web.route("*", "/api/{rest:.*}", api.unknown),
                web.get("/healthz", self._health),
                web.get("/", to_dashboard),
                *link_routes(board),
            ]
        )
        add_dashboard(self.app, board)
        self.app.on_cleanup.append(writer.close)

    async def finish_requests(self) -> None:
        """Refuses new requests, ends waits, and returns once the rest are answered."""
        self._callers.closing.set()
        await self._idle.wait()

    async def _health(self, _request: web.Request) -> web.Response:
        try:
            await self._callers.in_thread(self._callers.board.last_event_id)
            await self._callers.in_thread(self._callers.board.require_writable)
        except Locked:
            raise
        except TaskctlError as error:
            raise out_of_reach(error) from None
        return reply({"status": "ok"})

    @web.middleware
    async def _around(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if f"{request.path}/".startswith(f"{DASHBOARD}/api/"):
            hint = "Call POST /api/tools/TOOL with a bearer token instead. GET /api/openapi.json lists the tools."
            return error_reply(NotFound("The OpenClaw task plugin's routes are not part of taskctl's API", hint))
        if request.path.startswith(DASHBOARD):
            return await handler(request)
        self._in_hand += 1
        self._idle.clear()
        try:
            if self._callers.closing.is_set():
                raise Unavailable("The server is stopping", "Try again.")
            return await handler(request)
        except web.HTTPNotFound:
            return error_reply(NotFound("There is nothing at this path"))
        except web.HTTPMethodNotAllowed as refusal:
            response = reply(Invalid(f"Use {' or '.join(sorted(refusal.allowed_methods))} here").to_json(), 405)
            response.headers["Allow"] = refusal.headers["Allow"]
            return response
        except Exception as error:
            if not isinstance(error, TaskctlError):
                log.exception("A request failed")
            response = error_reply(as_taskctl_error(error))
            if response.status == 401:
                response.headers["WWW-Authenticate"] = "Bearer"
            return response
        finally:
            self._in_hand -= 1
            if not self._in_hand:
                self._idle.set()
