"""Overview, agents, escalations, webhooks, cron, logs and settings."""

import base64
import json


def ask(fleet, title, reason):
    task = fleet.task(title, assigned_to_agent="coder")
    fleet.status(task, "blocked", note="Waiting", by="coder")
    fleet.call("escalation_trigger", by="coder", task_id=task, reason=reason)
    return task


def statuses(fleet):
    return [it["status"] for it in fleet.items("escalation_query")][::-1]


def test_the_overview(fleet, tui):
    ask(fleet, "Migrate", "May I drop it?")
    fleet.task("Late one", deadline="+1h")
    fleet.status(fleet.task("Finished"), "done")
    fleet.advance(hours=2)
    ui = tui(fleet, size=(140, 40)).on_row("May I drop it?")
    ui.see("1 for you", "✗ no scheduler", "1 overdue task", "unassigned 1", "today 1", "✓ done", "escalation raised")
    ui.press("a").miss("1 for you")
    assert statuses(fleet) == ["acknowledged"]
    ui.click("1 overdue task", times=2).see("overdue: yes", "1 of 1").on_row("Late one")
    ui.press(": 'cycle' enter").see("scheduler alive").press("P y").see("‖ paused")
    assert fleet.call("board_info")["paused"]
    ui.press("P").miss("‖ paused")


def test_agents(board, tui):
    ui = tui(board).press("4").see("No agents yet")
    ui.press("n 'coder' tab tab '9' tab '17' tab 'mon-fri' enter").on_row("09-17 mon-fri")
    ui.press("e tab tab tab tab tab tab ctrl+u '2' tab 'sql' enter").on_row("0/2").on_row("sql")
    assert board.call("agent_query", action="get", agent_id="coder")["working_days"] == [1, 2, 3, 4, 5]
    task = board.task("Needs an owner")
    ui.press("a 'owner' enter").see("assigned to coder")
    board.status(task, "in_progress", by="coder")
    board.advance(hours=1)
    board.agent("spare")
    ui.on_row("silent").on_row("1/2").press("m 'spare' enter").see("from coder to spare").press("y").on_row("0/2")
    assert (board.get(task)["status"], board.get(task)["assigned_to_agent"]) == ("todo", "spare")
    ui.press("s 'off' enter").on_row("off duty").press("D y").on_row("spare").press("t").see("assignee: spare")
    assert [it["agent_id"] for it in board.items("agent_query", action="list")] == ["spare"]


def test_the_inbox(fleet, tui):
    taken, answered = ask(fleet, "First", "Help?"), ask(fleet, "Second", "Which port?")
    ui = tui(fleet).press("5").see("Which port?").press("a").on_row("acknowledged")
    ui.press("r '8080' enter").on_row("First").press("o").see("Take over #1 First?").press("y").see("Nothing needs you")
    assert statuses(fleet) == ["resolved", "resolved"]
    assert (fleet.get(answered)["status"], fleet.get(answered)["comments"][0]["content"]) == ("todo", "8080")
    assert fleet.get(taken)["assigned_to_agent"] == "human"
    ui.press("tab").see("1 of 2", "8080").press("t").see("#2 Second")


def test_rules(board, tui):
    def rule():
        return next((it for it in board.items("escalation_rules_manage", action="list") if it["name"] == "Mine"), None)

    ui = (
        tui(board)
        .press("5 ] ] n 'Mine' enter")
        .see("this is required", "choose one of")
        .press("d enter")
        .on_row("Mine")
    )
    assert rule()["trigger_condition"].startswith("deadline")
    ui.press("e tab tab tab '2h' enter").on_row("120").press("space").on_row("○ off")
    assert (rule()["timeout_minutes"], rule()["enabled"]) == (120, False)
    ui.press("D n")
    assert rule()
    ui.press("/ 'mine' enter").see("1 of 1").press("D y").see("Deleted Mine")
    assert rule() is None


def test_contradictions(board, tui):
    for key in ("port", "verb"):
        for agent, value in (("coder", "PUT"), ("reviewer", "PATCH")):
            board.call("output_record", by=agent, key=key, value=value)
    board.call("consistency_check")
    ui = tui(board).press("5 c").see("≠ PUT")
    assert any("≠ PUT" in line and "≠ PATCH" in line for line in ui.lines)
    ui.press("p 'rev' enter escape").see("1 of 1").press("v enter").see("this is required").press("'POST' enter").see(
        "The agents agree"
    )
    assert [it["accepted_value"] for it in board.items("contradiction_query", action="list")] == ["PATCH", "POST"]


def test_webhooks(board, tui):
    ui = tui(board, size=(160, 50)).press("6 tab n 'CI' enter").see("shown only now", "/webhooks/ci")
    ui.press("escape").on_row("CI").press("K y").see("shown only now").press("escape")
    body = base64.b64encode(json.dumps({"job": "lint", "state": "failed"}).encode()).decode()
    board.call("webhook_ingest", slug="ci", body_base64=body)
    ui.press("tab n 'Failures' tab 'ci' tab").paste('[{"path": "state", "value": "faile"}]')
    ui.press("tab 'Fix_{{job}}' enter").on_row("Failures")

    ui.press("x").see("It does not match", "✗ state eq faile  (is failed)")
    ui.press("left left left 'd'").see("It matches", "Fix lint")
    assert board.call("webhook_template_manage", action="get", id=1)["match_rules"][0]["value"] == "faile"
    ui.press("tab tab tab tab ctrl+u").paste('{"job": "docs", "state": "failed"}').see("Fix docs").press("ctrl+s")
    ui.press("tab").on_row("unmatched").press("r").on_row("task created").press("t").see("#1 Fix lint")
    ui.press("escape tab D").see("all its templates").press("y").see("No sources yet")
    ui.press("p right enter").see("shown only now")
    assert board.items("webhook_template_manage", action="list")


def test_cron(board, tui):
    ui = tui(board).press("7 n 'standup' tab '0_9_*_*'").see("✗ ").press("'_tue'").see("Tue 2027-01-05 09:00 UTC")
    ui.press("tab 'Asia/Tokyo'").see("Tue 2027-01-05 09:00 JST").press("tab 'Standup' enter").on_row("standup")
    ui.press("w 'poll' tab 'every_15m'").see("2027-01-04 12:15", "2027-01-04 12:30")
    ui.press("tab tab 'ops' tab 'Look' enter").on_row("every 15m").see("standup")
    ui.press("e tab ctrl+u '30_8_*_*_*' enter").on_row("30 8 * * *").press("space").on_row("○ off")
    [job] = board.items("task_system_cron_query")
    assert (job["schedule"]["expr"], job["enabled"], job["message"]) == ("30 8 * * *", False, "Look")
    ui.press("D y").on_row("standup").press("space").on_row("○ off").press("D y").see("Nothing is scheduled")


def test_logs(fleet, tui):
    task = fleet.task("Long job", category="ops")
    fleet.call("worklog_add", task_id=task, agent_id="coder", time_spent_minutes=90, notes="Dug in")
    fleet.call("worklog_add", task_id=task, agent_id="writer", time_spent_minutes=30, notes="Wrote up")
    ui = tui(fleet).press("8").see("1 of 3").press("f tab 'coder' enter").see("1 of 1").on_row("Dug in")
    ui.press("tab").see("2h 00m in all", "75% ▇", "25% ▇")
    longer, shorter = (line.count("▇") for line in ui.lines if "▇" in line)
    assert round(longer / shorter) == 3
    ui.press("b").on_row("#1 Long job").press("b").on_row("ops").press("b").on_row("2027-01-04")


def test_settings_and_permissions(board, tui):
    board.agent("coder")
    ui = tui(board).press("9 / 'stuck_thr' enter").see("Nothing matches").press("escape / 'stuck‿thr' enter")
    ui.press("e 'x' enter").see("✗ ").press("ctrl+u '45' enter").on_row("45")
    assert board.call("config_query", action="get", key="scheduler.stuck_threshold_minutes")["value"] == 45

    ui.press("escape / 'quiet' enter e '22:00-07:00' enter").on_row("22:00").press("e ctrl+u enter").see("is not set")

    def groups():
        return board.call("board_info", by="coder")["groups"]

    ui.press("tab j").on_row("coder").press("+ 'cron‿read' enter").on_row("cron_read")
    assert "cron_read" in groups()
    ui.press("- 'tasks‿write' enter").see("no longer has")
    assert "tasks_write" not in groups()
    ui.press("e ctrl+u 'system' enter").on_row("system")
    assert groups() == ["system"]
    ui.press("D y").on_row("as *")


def test_transports_and_undelivered_messages(board, tui):
    board.script("tell.sh", 'test -e "$(dirname "$0")/mended" || { echo no route >&2; exit 1; }')
    board.configure('[transports.human]\ncommand = ["./tell.sh"]\n')
    ask(board, "Migrate", "May I?")
    board.cycle()
    ui = tui(board).press("9 [").see("no route").press("r").see("Queued 1 message")
    assert board.call("message_query", action="get", id=1)["attempts"] == 0
    ui.press("[ x y").see("human failed")
    (board.home / "mended").touch()
    ui.press("x y").see("human reached human")


def test_repeated_activity_takes_one_line(board, tui):
    task = board.task()
    for _ in range(9):
        board.call("worklog_add", task_id=task, notes="Again")
    tui(board).see("Again (9 times)", "created #1")


def test_wide_tables_have_room_for_long_agent_ids(board, tui):
    board.agent("night-shift-lead")
    board.task(assigned_to_agent="night-shift-lead", by="night-shift-lead")
    ui = tui(board, size=(200, 60))
    for tab in "348":
        ui.press(tab).until(lambda: any("night-shift-lead" in line[:125] for line in ui.lines if line[0] == "▌"))
