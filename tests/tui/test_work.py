"""Runs, their logs and cost, questions and the report."""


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
