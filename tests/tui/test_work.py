"""Runs with their logs and cost, budgets, reviews, questions and the report."""

from tests.shop import Shop


def start_run(fleet, task):
    fleet.call("worker", action="start", worker_id="w", by="coder")
    slot = {"worker_id": "w", "slot": 0, "lease_minutes": 5, "time_limit_minutes": 60}
    claimed = fleet.call("worker", action="claim", by="coder", **slot)
    assert claimed["task"]["id"] == task
    return fleet.items("run_query", task_id=task)[-1]["id"]


def printed(fleet, run, offset, text, **more):
    chunk = {"offset": offset, "text": text, "steps": more.pop("steps", None)}
    fleet.call("worker", action="progress", by="coder", runs=[{"run_id": run, "chunks": [chunk], **more}])
    return offset + len(text)


def test_a_log_is_followed_whole_and_rendered(fleet, tui):
    run = start_run(fleet, fleet.task())
    end = printed(fleet, run, 0, '{"type": "tool"}\n', steps="$ make test\n")
    end = printed(fleet, run, end, "".join(f"\x1b[32mline {at}\x1b[0m\n" for at in range(30_000)) + "half \x1b]0;")
    ui = tui(fleet).press("3 v").see("● live", "line 29999", r"half \x1b]0;")
    end = printed(fleet, run, end, " a line\n")
    ui.see("]0; a line").press("g").see("$ make test", "line 0", "more lines")
    printed(fleet, run, end, "Later\n", usage={"input_tokens": 12_000, "output_tokens": 500, "cost_usd": 0.25})
    fleet.call("worker", action="finish", by="coder", run_id=run, how="exited", exit_code=3)
    ui.see("exit 3 · $0.25 · 12k tokens", "$ make test").press("G").see("Later")
    ui.press("r").see("raw", "Later").press("g").see('{"type": "tool"}')


def test_a_failed_run_shows_its_error(board, tui):
    run = start_run(board, board.task())
    stdout = "".join(f"step {at}\n" for at in range(30))
    stderr = "warming up\n" * 5 + "KeyError: 'token'"
    board.call(
        "worker", action="finish", by="coder", run_id=run, how="exited", exit_code=1, stdout=stdout, stderr=stderr
    )
    tui(board).press("3 enter").see("Why its last run failed", "KeyError: 'token'", "24 lines · v opens the log")


def test_a_question_offers_its_options(board, tui):
    for title in ("First", "Second"):
        board.call("escalation_trigger", by="coder", task_id=board.task(title), reason="Which?", options=["EU", "US"])
    ui = tui(board).press("5").see("• EU").press("r").see("Which?", "your own answer").press("down enter")
    ui.on_row("First").press("r 'U' enter").see("Nothing needs you")
    assert [it["response_received"] for it in board.items("escalation_query")] == ["US", "U"]


def test_the_report_opens_what_it_names(board, tui):
    board.status(board.task("Shipped"), "done")
    board.call("escalation_trigger", by="coder", task_id=board.task("Migrate"), reason="May I?")
    board.advance(hours=2)
    ui = tui(board).press("tab").see("Needs you (1)", "coder asks: May I?", "Finished (1)", "No runs.")
    ui.click("Shipped", times=2).see("Timeline").press("escape f '1h' enter").miss("Finished")
    ui.click("May I?", times=2).see("r Answer")


def test_work_is_read_and_judged_in_the_review_lane(board, tui):
    shop = Shop(board, reviewer="human")
    task = shop.finish({"prices": "tea 2\n"}, title="Dearer tea")
    board.task("Elsewhere")
    ui = tui(board, size=(160, 48)).press("2 @ 'sh' enter").see("project: shop", "review 1").miss("Elsewhere")
    ui.press("l l l =").see("-tea 1", "+tea 2").press("R enter").see("this is required")
    ui.press("'Too_dear' enter").see("Rejected #1, which is todo")
    shop.finish({"prices": "tea 1.5\n"}, task_id=task)
    board.cycle()
    ui.press("5").see("asks for review").press("A").see("not the commit whose diff you read").press("n =")
    ui.see("+tea 1.5").press("A").see("Approve #1").miss("not the commit").press("y").see("which waits to land")
    assert shop.land().landed == [task]
    ui.press(": '1' enter").see("✓ landed", "Landed commit")


def test_cost_and_budgets(fleet, tui):
    task = fleet.task("Dear", assigned_to_agent="coder")
    fleet.status(task, "in_progress", by="coder")
    fleet.call("usage_record", by="coder", task_id=task, input_tokens=40_000, output_tokens=2000, cost_usd=4.5)
    ui = tui(fleet).see("$4.50 today").press("8 ] ]").on_row("coder").on_row("$4.50").press("b").on_row("#1 Dear")
    ui.press("] n '5' enter").on_row("90%").press("n '9' enter").see("already exists").press("n escape y 5")
    ui.see("is at 90%").press("b e ctrl+u '9' enter").on_row("50%")
    ui.press(": '1' enter").see("$4.50 · 42k tokens", "$9.00").press("escape D y").see("There is no limit")


def test_a_paused_agent_says_why_and_is_resumed(board, tui):
    def trouble():
        return board.call("agent_query", action="get", agent_id="coder")["trouble"]

    def log_out():
        ending = {"how": "exited", "exit_code": 1, "trouble": {"kind": "login", "words": "Please log in"}}
        board.call("worker", action="finish", by="coder", run_id=start_run(board, 1), **ending)
        board.cycle()
        assert trouble()

    board.task()
    log_out()
    ui = tui(board, size=(160, 48)).press("4").on_row("paused").see("Please log in").press("r").on_row("available")
    assert not trouble()
    log_out()
    ui.press("5").see("r Resume").press("r").see("coder takes work again")
    assert not trouble()
