"""The life of the server's process: starting, the scheduler beside it, and stopping cleanly."""

import asyncio
import gc
import logging
import signal
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError

from taskctl.errors import Unavailable
from taskctl.server.app import Server
from taskctl.server.exchange import log
from taskctl.server.openapi import served_tools
from taskctl.store import signals
from taskctl.store.board import Board

_FINISH_SECONDS = 60


def serve(board: Board, host: str, port: int, with_scheduler: bool, announce: Callable[[str], None]) -> None:
    """Returns after SIGTERM or SIGINT."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.addFilter(_is_not_about_a_malformed_request)
    # Sets up an empty board, and fails now if the board is out of reach.
    with board.read():
        served_tools()
    # Otherwise every full collection walks all that was imported, while requests wait.
    gc.freeze()
    asyncio.run(_run(board, host, port, with_scheduler, announce))


async def _run(board: Board, host: str, port: int, with_scheduler: bool, announce: Callable[[str], None]) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    server = Server(board)
    # An access log would keep a misplaced token. Signatures are of the bytes as sent, so none are decompressed.
    runner = web.AppRunner(
        server.app, handler_cancellation=True, access_log=None, auto_decompress=False, shutdown_timeout=2, logger=log
    )
    await runner.setup()
    site, scheduler = web.TCPSite(runner, host, port, backlog=1024), None
    try:
        try:
            await site.start()
        except (OSError, UnicodeError) as error:
            raise Unavailable(f"Cannot listen on {host}:{port}: {error}", "Choose another --host or --port.") from None
        if with_scheduler:
            from taskctl.scheduler.loop import run_loop

            scheduler = asyncio.create_task(asyncio.to_thread(run_loop, board))
            # A server that has silently lost its scheduler is worse than one that exits and is restarted.
            scheduler.add_done_callback(lambda _: stopping.set())
        announce(f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}")
        await stopping.wait()
        signals.note_leaving()
        board.stop.set()
        await site.stop()
        with suppress(TimeoutError):
            await asyncio.wait_for(server.finish_requests(), _FINISH_SECONDS)
    finally:
        board.stop.set()
        await runner.cleanup()
    if scheduler:
        await scheduler


def _is_not_about_a_malformed_request(record: logging.LogRecord) -> bool:
    """Such a record quotes the stranger's bytes, which may hold a token. The sender gets the reason in its 400."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
