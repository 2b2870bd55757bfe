"""The TUI in a browser, against a real `taskctl serve` on loopback."""

import asyncio
import json
import os
import re
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import pytest

from taskctl.server.dashboard import COOKIE, MOST_OPEN_FOR_A_TOKEN
from tests.conftest import require
from tests.harness import eventually

# Keeps Chromium from calling its makers.
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture
def server(board):
    with board.spawn("serve", "--port", 0, "--no-scheduler") as process:
        process.url = json.loads(process.stdout.readline())["url"]
        yield process
        process.terminate()


def token_for(board, agent):
    return board.call("token_manage", action="create", agent_id=agent)


def children(process):
    """Command lines by process id."""
    ids = [it for path in Path(f"/proc/{process.pid}/task").glob("*/children") for it in path.read_text().split()]
    return {int(it): Path(f"/proc/{it}/cmdline").read_text() for it in ids}


@asynccontextmanager
async def visitor(server, token=None):
    async with aiohttp.ClientSession(server.url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as session:
        if token:
            assert (await session.post("/dashboard/login", data={"token": token})).status == 200
        yield session


async def read_until(socket, text):
    shown = b""
    async with asyncio.timeout(90):
        while text.encode() not in shown:
            frame = await anext(socket)
            shown += frame.data if frame.type == aiohttp.WSMsgType.BINARY else b""


def plain(frame):
    return re.sub(r"\x1b\[[0-9;]*[mH]", "", frame if isinstance(frame, str) else frame.decode(errors="replace"))


async def read_to_the_end(socket):
    async with asyncio.timeout(60):
        async for _ in socket:
            pass


def test_everything_needs_the_login(board, server):
    token = token_for(board, "human")["token"]
    guarded = ["ws", "ws-light", "download/x", "page.js", "static/js/textual.js"]

    async def check():
        async with visitor(server) as session:
            page = await session.get("/dashboard")
            assert page.url.path == "/dashboard/" and 'name="token"' in await page.text()
            assert "default-src 'none'" in page.headers["Content-Security-Policy"]
            for path in guarded:
                assert (await session.get(f"/dashboard/{path}", params={"token": token})).status == 401
            for body in ("token=wrong", "", "token=%ff", b"\xff"):
                assert (await session.post("/dashboard/login", data=body)).status == 401

            login = await session.post("/dashboard/login", data={"token": f" {token}\n"}, allow_redirects=False)
            cookie = login.cookies[COOKIE]
            assert (cookie["httponly"], cookie["samesite"], cookie["path"]) == (True, "Strict", "/dashboard")
            assert token not in str(login.headers)
            assert (await session.get("/dashboard/static/js/textual.js")).status == 200
            assert (await session.get("/dashboard/download/x")).status == 404

            await session.post("/dashboard/logout")
            assert (await session.get("/dashboard/page.js", cookies={COOKIE: cookie.value})).status == 401

    asyncio.run(check())


def test_the_origin_is_checked(board, server):
    token = token_for(board, "human")["token"]

    async def check():
        async with visitor(server, token) as session:
            for origin in ("null", "http://elsewhere.invalid", "http://127.0.0.1:1", f"{server.url}.invalid"):
                headers = {"Origin": origin}
                assert (await session.post("/dashboard/login", data={"token": token}, headers=headers)).status == 403
                assert (await session.post("/dashboard/logout", headers=headers)).status == 403
                with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                    await session.ws_connect("/dashboard/ws", origin=origin)
            behind_tls = {"Origin": server.url.replace("http", "https")}
            login = await session.post(
                "/dashboard/login", data={"token": token}, headers=behind_tls, allow_redirects=False
            )
            assert login.cookies[COOKIE]["secure"]

    asyncio.run(check())


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="reads /proc")
def test_the_app_has_its_tokens_permissions_and_ends_with_it(board, server):
    board.task("Someone else's", assigned_to_agent="writer")
    made = token_for(board, "coder")

    async def check():
        async with visitor(server, made["token"]) as session:
            socket = await session.ws_connect("/dashboard/ws?width=99999999999&height=x")
            await socket.send_json(["resize", {"width": 100, "height": 30}])
            await read_until(socket, "Needs you")
            [(child, command)] = children(server).items()
            assert made["token"] not in command + Path(f"/proc/{child}/environ").read_text()
            await socket.send_json(["stdin", "3d"])
            await read_until(socket, "Not done")
            await socket.send_json(["stdin", "nMine\r"])
            await read_until(socket, "Created #2")

            board.call("token_manage", action="revoke", id=made["id"])
            await socket.send_json(["stdin", "nToo late\r"])
            await read_to_the_end(socket)
            assert (await session.get("/dashboard/page.js")).status == 401

    asyncio.run(check())
    eventually(lambda: not Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text())
    tasks = board.items("task_query", action="list")
    assert [(it["status"], it["created_by_agent"]) for it in tasks] == [("todo", "human"), ("todo", "coder")]


def test_open_dashboards_are_limited_and_end_with_the_server(board, server):
    token = token_for(board, "human")["token"]

    async def check():
        async with visitor(server, token) as session:
            sockets = [await session.ws_connect("/dashboard/ws") for _ in range(MOST_OPEN_FOR_A_TOKEN)]
            with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
                await session.ws_connect("/dashboard/ws")
            for socket in sockets:
                await socket.send_str("not JSON")
            for socket in sockets:
                await read_to_the_end(socket)
            socket = await session.ws_connect("/dashboard/ws")
            await read_until(socket, "Needs you")
            server.terminate()
            await read_to_the_end(socket)

    asyncio.run(check())
    assert server.wait(60) == 0
    assert "Traceback" not in server.stderr.read()


def test_chromium_logs_in_answers_copies_and_pastes(board, server):
    chromium = require(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    from playwright.sync_api import sync_playwright

    board.call("escalation_trigger", task_id=board.task("Migrate"), reason="May I drop it?", by="coder")
    made = token_for(board, "human")
    requested, frames, errors = [], [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
        page.set_default_timeout(60_000)
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: frames.append(plain(frame))))

        def see(text):
            eventually(lambda: page.wait_for_timeout(50) or text in "".join(frames))

        page.goto(f"{server.url}/dashboard/")
        page.get_by_label("Token").fill(made["token"])
        page.get_by_role("button", name="Log in").click()
        see("May I drop it?")
        page.keyboard.type("5a")
        see("Acknowledged")
        assert board.items("escalation_query")[0]["status"] == "acknowledged"

        with page.expect_download() as download:
            page.keyboard.type(":screenshot\n")
        picture = Path(download.value.path()).read_text()
        assert "Migrate" in picture and 'url("http' not in picture

        def copied():
            return page.evaluate("navigator.clipboard.readText()")

        page.keyboard.press("Control+c")
        see("Nothing is selected")
        page.keyboard.type("6\tnCI\n")
        see("shown only now")
        page.keyboard.press("Control+c")
        secret = eventually(copied)
        assert len(secret) > 20 and secret in "".join(frames)

        page.keyboard.type("q3n")
        see("New task")
        page.evaluate("navigator.clipboard.writeText('Pasted\\ntitle é')")
        page.keyboard.press("Control+v")
        page.keyboard.press("Tab")
        page.keyboard.press("Control+v")
        see("Pasted title")
        page.keyboard.press("Shift+Home")
        page.keyboard.press("Control+c")
        eventually(lambda: copied() == "title é")

        with page.expect_event("dialog") as asked:
            page.evaluate("setTimeout(() => location.reload())")
        assert asked.value.type == "beforeunload"
        asked.value.dismiss()
        page.keyboard.press("Control+s")
        see("Created #2")
        assert (board.get(2)["title"], board.get(2)["description"]) == ("Pasted title é", "Pasted\ntitle é")
        page.keyboard.type("y")
        eventually(lambda: copied() == "2")

        frames.clear()
        page.keyboard.type("V")
        see("Title: Pasted")
        # From the first line of the text, inside its frame, to well below.
        page.mouse.move(20, 26 + 25)
        page.mouse.down()
        page.mouse.move(600, 300, steps=3)
        page.mouse.up()
        eventually(lambda: page.keyboard.press("Control+c") or "Pasted title é" in copied())

        board.call("token_manage", action="revoke", id=made["id"])
        page.get_by_role("button", name="Open it again").click()
        page.get_by_label("Token").wait_for()
    assert all(url.startswith(f"{server.url}/dashboard/") and made["token"] not in url for url in requested)
    assert not errors
