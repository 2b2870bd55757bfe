"""What holds in every view: live updates, paging, outages, permissions and users' text."""

import graphlib
import pty
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import grimp
import pytest

from taskctl.config.permissions import GROUPS
from taskctl.errors import Forbidden
from taskctl.tools.session import Session

NASTY = "[red]x[/] [@click=app.quit]y[/] \x1b[31m 日本 🎉"
SHOWN = r"[red]x[/]"


def many(fleet, number, **fields):
    fleet.call("task_plan", tasks=[{"title": f"Task {at}."} | fields for at in range(number)])


def visit_every_page(ui):
    for number, tab in enumerate(ui.app.main.tabs, 1):
        ui.press(str(number))
        for _ in tab.pages:
            yield ui
            if len(tab.pages) > 1:
                ui.press("]")


class Recording(Session):
    def __init__(self, board):
        super().__init__(board)
        self.calls = []

    def call(self, tool, arguments=None):
        self.calls.append((tool, arguments, threading.current_thread()))
        return super().call(tool, arguments)


def test_only_rows_near_the_screen_are_fetched_and_all_can_be_reached(fleet, tui):
    many(fleet, 500)
    client = Recording(fleet.board())
    ui = tui(fleet, client=client)
    client.calls.clear()
    ui.press("3").on_row("Task 0.").press("G").on_row("Task 499.").press("pageup k").on_row("Task 479.")
    ui.resize(150, 70).see("Task 440.", "Task 490.").resize(80, 24).on_row("Task 479.")
    ui.resize(150, 70).press("g").see("Task 60.")
    ui.press("2 G").on_row("Task 499.")
    lists = [arguments for tool, arguments, _ in client.calls if tool == "task_query" and arguments["action"] == "list"]
    assert lists and all(it["limit"] < 100 and not it.get("all") for it in lists)
    assert threading.main_thread() not in {thread for *_, thread in client.calls}
    client.board.stop.set()


def test_changes_appear_without_moving_the_cursor_or_disturbing_a_form(fleet, tui):
    many(fleet, 100)
    ui = tui(fleet).press("3 j j").on_row("Task 2.")
    fleet.task("Jumps the queue", priority="urgent")
    ui.see("Jumps the queue", "4 of 101").on_row("Task 2.").press("pagedown pagedown").on_row("Task 40.")
    line = next(y for y, text in enumerate(ui.lines) if "▌" in text)
    many(fleet, 300, priority="urgent")
    ui.see("342 of 401")
    assert "▌" in ui.lines[line] and "Task 40." in ui.lines[line]

    ui.press("c 'Half'")
    fleet.task("Another", priority="urgent")
    ui.until(lambda: ui.app.main.view.rows.total == 402).press("'_done' ctrl+s")
    assert fleet.get(41)["comments"][0]["content"] == "Half done"


def test_an_outage_shows_a_banner_and_ends_by_itself(make_fleet, postgres, tui):
    with make_fleet("postgresql") as fleet:
        fleet.task("Before")
        ui = tui(fleet).press("3").see("Before")
        name = urlsplit(fleet.url).path[1:]
        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        postgres.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
        ui.see("Out of reach", "Before").press("n 'During' enter").see("✗ ", "During")
        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        ui.until(lambda: not ui.app.main.banner.display).press("enter").on_row("During")
        fleet.task("After")
        ui.see("After")


@pytest.mark.parametrize("size", [(80, 24), (200, 60)])
def test_users_text_stays_text_in_every_view(board, tui, size):
    board.agent("coder", display_name=NASTY, capabilities=[NASTY])
    description = f"{NASTY} <http://example.com/%1b[2J> &#x202e; <b>tag</b> [link](https://example.com/)"
    task = board.task(NASTY, description=description, category=NASTY, assigned_to_agent="coder")
    board.call("worklog_add", task_id=task, notes=NASTY, time_spent_minutes=5)
    board.call("escalation_trigger", task_id=task, reason=NASTY, by="coder")
    board.call("escalation_rules_manage", action="create", name=NASTY, trigger_condition="blocked")
    board.call("webhook_source_manage", action="create", name=NASTY, slug="ci")
    board.call("webhook_template_manage", action="create", name=NASTY, source_id="ci", task_title_template=NASTY)
    board.call("task_template_manage", action="create", name=NASTY, schedule_expr="0 9 * * *", task_title_template="x")
    ui = tui(board, size=size)

    def require_inert():
        with ui.app._context():
            strips = ui.app.screen._compositor.render_strips()
        assert {strip.cell_length for strip in strips} == {size[0]}
        assert not any(mark in strip.text for strip in strips for mark in "\x1b\u202e")
        styles = [segment.style for strip in strips for segment in strip if segment.style]
        assert not any(style.link or "app.quit" in str(style.meta) for style in styles)

    showing = 0
    for _ in visit_every_page(ui):
        require_inert()
        showing += SHOWN in ui.text
    assert showing >= 10
    for keys in ("3 enter", "e", "escape D", "n a", "escape escape 5 r", "escape enter", "escape 7 space"):
        ui.press(keys).see(SHOWN)
        require_inert()
    ui.press("3 enter").see("日本 🎉", r"\x1b[31m", "<b>tag</b>")


def test_every_empty_view_says_what_to_do_next(board, tui):
    ui, empty = tui(board), 0
    for _ in visit_every_page(ui):
        rows = ui.app.main.view.rows
        if not rows.total:
            ui.see(rows._when_empty()[:10])
            assert len(rows._when_empty().split()) > 4
            empty += 1
    assert empty >= 12


def test_a_caller_is_offered_only_what_it_may_do(board, tui):
    board.task("Look only")
    board.call("permission_manage", action="set", agent_id="auditor", groups="tasks_read")
    ui = tui(board, by="auditor").see("todo", "You may not read this")
    ui.press("3").see("Look only").miss("s Status").press("d n P enter").see("Timeline").press("escape")
    assert board.get(1)["status"] == "todo"
    ui.press("7").see("auditor lacks the permission group cron_read")
    for _ in visit_every_page(ui):
        assert ui.app.is_running
    board.call("permission_manage", action="set", agent_id="auditor", groups=list(GROUPS))
    ui.press("3").see("n New").press("n 'Mine' enter").on_row("Mine")
    assert board.get(2)["created_by_agent"] == "auditor"


def test_the_app_ends_when_its_token_does(board, tui):
    class Revocable(Session):
        revoked = False

        def call(self, tool, arguments=None):
            if self.revoked:
                raise Forbidden("The token is unknown or revoked")
            return super().call(tool, arguments)

    client = Revocable(board.board())
    ui = tui(board, client=client)
    client.revoked = True
    client.board.stop.set()
    ui.until(lambda: isinstance(ui.app.return_value, Forbidden))


def test_help_palette_theme_and_mouse(board, tui):
    board.task("First")
    board.task("Second")
    ui = tui(board).click("Tasks").see("First").press("?").see("Mark done", "Select all", "Go to a tab").press("escape")
    ui.click("Second").on_row("Second").click("Priority").see("Priority of #2").click("urgent").see("#2 is urgent")
    ui.click("First", times=2).see("#1 First").click("Back").press("ctrl+p 'mark_done' enter").see("#1 is done")
    ui.press(": 'rules' enter").see("Task stuck").click("History").see("Nothing has been escalated")
    ui.press(": '99' enter").see("There is no task 99").press("T")
    assert not ui.app.current_theme.dark
    ui.resize(20, 6).press("1 2 3 n").resize(80, 24).see("New task")


def test_keys_typed_ahead_keep_their_order_and_die_with_their_command(board, tui):
    board.task("Stays open")
    ui = tui(board).press("3 n 'Tpy' backspace backspace 'ypo' enter").on_row("Typo")
    ui.press(": '99' enter d").see("There is no task 99")
    assert {it["status"] for it in board.items("task_query", action="list")} == {"todo"}


def test_the_command_needs_a_terminal(board):
    result = board.run("tui")
    assert result.returncode == 2 and "needs a terminal" in result.stderr


def test_a_bug_ends_the_app_without_a_traceback(board):
    program = """
from taskctl.__main__ import main
from taskctl.tui.views.overview import Overview
async def load(self):
    secret = "hunter" + "2"
    raise KeyError("oops")
Overview.load = load
main()
"""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", program, "tui"]
    with open(ours, "rb"), open(theirs, "r+b", buffering=0) as terminal:
        result = subprocess.run(
            command, stdin=terminal, stdout=terminal, stderr=subprocess.PIPE, env=board.environment()
        )
    assert result.returncode == 1 and b"KeyError: 'oops'" in result.stderr
    assert b"Traceback" not in result.stderr and b"hunter2" not in result.stderr


def test_no_modules_import_each_other_even_for_types():
    graph = grimp.build_graph("taskctl", cache_dir=None)
    ours = graph.find_descendants("taskctl.tui")
    imports = {name: graph.find_modules_directly_imported_by(name) & ours for name in ours}
    graphlib.TopologicalSorter(imports).prepare()
    assert not any(imported & {"taskctl.tui.app"} for imported in imports.values())
