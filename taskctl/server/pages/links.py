"""The page behind an alert's link. The link is its only credential, and opening it changes nothing."""

import asyncio

from aiohttp import web

from taskctl.errors import TaskctlError
from taskctl.escalation.links import LINK_PATH, linked_escalation
from taskctl.server.exchange import out_of_reach
from taskctl.server.pages.answering import escalation_page
from taskctl.server.pages.rendering import page, read_form
from taskctl.store.board import Board
from taskctl.tools.session import Session

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def link_routes(board: Board) -> list[web.RouteDef]:
    async def respond(request: web.Request) -> web.Response:
        token, form = request.match_info["token"], None
        escalation_id = await asyncio.to_thread(linked_escalation, board, token)
        if escalation_id and request.method == "POST":
            form = await read_form(request)
            # A slow sender must not outlast its link.
            escalation_id = await asyncio.to_thread(linked_escalation, board, token)
        if not escalation_id:
            return page("dead_link", 404)
        return await asyncio.to_thread(escalation_page, Session(board), escalation_id, form, False)

    async def handle(request: web.Request) -> web.Response:
        try:
            response = await respond(request)
        except TaskctlError as error:
            fault = error if error.http_status < 500 else out_of_reach(error)
            response = page("fault", fault.http_status, fault=fault.message)
        response.headers.update(_HEADERS)
        return response

    return [web.get(LINK_PATH + "{token}", handle), web.post(LINK_PATH + "{token}", handle)]
