"""The board, the table of tasks and a task's page."""

from datetime import timedelta


def test_create_edit_and_comment(fleet, tui):
    ui = tui(fleet).press("3").see("Press n to create one")
    ui.press("n 'Deploy_and_quit' tab 'One' enter 'Two' tab left tab 'coder' tab '+2h' enter").on_row("Deploy and quit")
    task = fleet.get(1)
    assert (task["description"], task["priority"], task["assigned_to_agent"]) == ("One\nTwo", 2, "coder")
    assert task["deadline"] == "2027-01-04T14:00:00Z"

    ui.press("e '!' tab tab tab tab ctrl+u enter").on_row("Deploy and quit!")
    assert fleet.get(1)["deadline"] is None
    ui.press("c 'Looks_good' ctrl+s w '25' tab 'Read_it' enter ! 'May_I?' enter")
    task = fleet.get(1)
    assert [it["content"] for it in task["comments"]] == ["Looks good"]
    assert (task["actual_minutes"], task["escalations"][0]["reason"]) == (25, "May I?")


def test_a_fault_shows_beside_its_field_and_the_form_stays(board, tui):
    ui = tui(board).press("3 n 'Ship' tab tab tab tab '03/04/2027' enter").see("✗ ")
    at = next(y for y, line in enumerate(ui.lines) if "Deadline" in line and "03/04/2027" in line)
    assert "✗" in ui.lines[at + 1]
    assert board.items("task_query", action="list") == []
    ui.press("ctrl+u 'friday' enter").on_row("Ship")


def test_editing_sends_only_what_changed(board, tui):
    board.task("Old \x1b[31m", metadata={"keep": 1, "drop": 2})
    ui = tui(board).press("3 e")
    board.call("task_update", task_id=1, category="ops")
    ui.app.screen.fields["metadata"].editor.text = '{"keep": '
    ui.press("ctrl+s").see("not valid JSON")
    ui.app.screen.fields["metadata"].editor.text = '{"keep": 1}'
    ui.press("ctrl+s").see("Saved #1")
    task = board.get(1)
    assert (task["title"], task["category"], task["metadata"]) == ("Old \x1b[31m", "ops", {"keep": 1})
    ui.press("e ctrl+u enter").see("cannot be empty")


def test_leaving_a_form_asks_before_losing_anything(board, tui):
    ui = tui(board).press("3 n 'Short' escape").see("Discard")
    ui.press("n").see("Short").press("escape y").miss("New task")
    assert board.items("task_query", action="list") == []


def test_search_filter_and_sort(board, tui):
    for title, priority in (("Banana", 4), ("Apple pie", 3), ("Cherry pie", 1)):
        board.task(title, priority=priority)
    ui = tui(board).press("3").on_row("Cherry pie")
    ui.press("/ 'pie'").see("1 of 2").miss("Banana").press("'x'").see("Nothing matches").press("escape").see("1 of 3")
    ui.press("f tab tab 'low' enter").see("priority: low", "1 of 1").on_row("Banana").press("escape").see("1 of 3")
    ui.press("o 'title' enter").on_row("Apple").see("Title ↑").click("Title").see("Title ↓").on_row("Cherry")
    ui.press("f 'nonsense' enter").see("is not known")


def test_bulk_changes(board, tui):
    board.agent("coder")
    ids = [board.task(f"Task {number}") for number in range(4)]
    ui = tui(board).press("3 space space").see("2 selected").press("a 'cod' enter").see("Changed 2 tasks")
    assert [board.get(it)["assigned_to_agent"] for it in ids] == ["coder", "coder", None, None]
    ui.press("* p 'low' enter").see("Changed 4 tasks")
    assert {board.get(it)["priority"] for it in ids} == {4}
    ui.press("* D").see("Cancel 4 tasks?").press("n")
    assert {board.get(it)["status"] for it in ids} == {"todo"}

    ui.press("s 'blocked' enter enter").see("✗ this is required").press("'No_key' enter").miss("selected")
    assert {board.get(it)["status"] for it in ids} == {"blocked"}


def test_cancelling_a_parent_offers_its_subtasks(board, tui):
    board.task("Part", parent_task_id=board.task("Whole"))
    ui = tui(board).press(": '1' enter D down enter").see("#1 is cancelled, with 1 subtask")
    ui.press("o enter : 'delete' enter y").see("Deleted #2 Part", "#1 Whole").miss("subtask #2")


def test_a_new_search_drops_the_selection(board, tui):
    board.task("Hidden later")
    board.task("Wanted")
    tui(board).press("3 space / 'Wanted' enter d").see("#2 is done")
    assert board.get(1)["status"] == "todo"


def test_the_board_moves_and_assigns(fleet, tui):
    fleet.agent("coder")
    task = fleet.task("Fix login", priority="high", deadline="+3h")
    fleet.advance(hours=1)
    ui = tui(fleet).press("2").see("Fix login", "▲ high", "due 2h", "60m", "nobody")
    ui.press("a 'coder' enter L").see("in progress 1", "todo 0")
    assert (fleet.get(task)["status"], fleet.get(task)["assigned_to_agent"]) == ("in_progress", "coder")
    ui.press("a 'nobody' enter").see("Stop the work in progress").press("n L").see("done 1")
    ui.press("L").miss("Cancel #1").press("H").see("todo 1", "done 0")
    ui.press("enter").see("Waiting for").press("escape").see("cancelled →")
    ui.press("l l l l").see("cancelled 0", "← todo")
    ui.press("h h h h / 'zzz' enter").see("matches.", "todo 0")


def test_a_tasks_page(fleet, tui):
    key = fleet.task("Get the key")
    build = fleet.task("Build it", depends_on=[key])
    ship = fleet.task("Ship it", description="Some **bold** words\n\n- a point", depends_on=[build])
    fleet.task("Tell everyone", depends_on=[ship])
    ui = tui(fleet, size=(160, 50)).press(": '3' enter")
    ui.see("Some bold words", "• a point", "Task 3 is waiting for #2", "├── waits for #2", "│   └── waits for #1")
    ui.see("needed by #4").press("c 'First_words' ctrl+s").see("First words")
    ui.press("o 'key' enter").see("#1 Get the key").press("escape").see("#3 Ship it")
    ui.press("- enter y").miss("── waits for #2").press("+ 'every' enter enter").see("cycle")
    ui.press("+ 'key' enter enter").see("#3 waits for #1").press("- enter y")
    ui.press("n 'A_part' enter").see("subtask #5")
    fleet.status(5, "done")

    fleet.agent("coder")
    fleet.agent("reviewer")
    run = fleet.call("task_claim", by="coder", task_id=ship)["run_id"]
    fleet.call("escalation_trigger", by="coder", task_id=ship, reason="Which region?")
    notes = {"to_agent": "reviewer", "next_action": "Check the logs"}
    fleet.call("handoff", by="coder", action="create", task_id=ship, run_id=run, **notes)
    ui.see(f"coder run {run}", "escalation 1 to human", "Which region?", "handoff to reviewer", "Check the logs")


def test_the_whole_timeline_can_be_reached(board, tui):
    task = board.task()
    for number in range(60):
        board.now += timedelta(minutes=1)
        board.call("worklog_add", task_id=task, notes=f"Step {number}.")
    ui = tui(board).press("3 enter").see("Step 59.").press("G").see("Press m for older").press("m").miss("Press m")
    ui.press("G").see("Step 0.")


def test_a_heading_starts_where_its_text_does(board, tui):
    board.task(description="# Goal\n\nShip it")
    ui = tui(board).press("3 enter").see("Goal", "Ship it")
    assert [line.index(text) for text in ("Goal", "Ship it") for line in ui.lines if text in line] == [2, 2]


def test_an_open_form_and_the_view_behind_it_follow_a_resize(board, tui):
    def form_width():
        return len(next(line for line in ui.lines if "╭─ New task" in line).partition("╭")[2].partition("╮")[0]) + 2

    ui = tui(board).press("3 n 'Kept'")
    for size, width, tab in (((200, 60), 100, "3 Tasks"), ((80, 24), 78, "³Tasks")):
        ui.resize(*size).see("Kept", tab).until(lambda width=width: form_width() == width)


def test_the_cursor_goes_to_a_new_task_wherever_it_lands(board, tui):
    board.call("task_plan", tasks=[{"title": f"Task {at}."} for at in range(200)])
    ui = tui(board).press("n 'From_the_overview' enter").on_row("From the overview").see("201 of 201")
    ui.press("/ 'Task_7' enter n 'Hidden' tab tab tab tab tab tab tab ctrl+f '150.' enter enter").on_row("Hidden")
    assert [it["title"] for it in board.get(202)["dependencies"]] == ["Task 150."]
    ui.press("2 l n 'On_a_card' enter").on_row("On a card")
