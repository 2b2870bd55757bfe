"""A key acts on what the person saw, and what is reported is what happened."""

import base64


def disagree(fleet, key, **values):
    for agent, value in values.items():
        fleet.call("output_record", by=agent, key=key, value=value, task_id=1)
    fleet.call("consistency_check", task_id=1)


def test_compare_opens_the_alerts_own_contradiction(board, tui):
    board.task()
    disagree(board, "port", coder="80", reviewer="443")
    disagree(board, "verb", coder="PUT", reviewer="PATCH")
    tui(board).press("5 j").see("disagree on port").press("c").on_row("port").see("≠ 443").miss("verb")


def test_pick_refuses_a_value_recorded_after_the_dialog_opened(board, tui):
    board.task()
    disagree(board, "verb", coder="PUT", reviewer="PATCH")
    ui = tui(board).press("5 c p").see("Whose verb stands?")
    board.call("output_record", by="coder", key="verb", value="DELETE", task_id=1)
    ui.press("enter").see("changed after you looked", "≠ DELETE")
    assert board.call("contradiction_query", action="get", id=1)["status"] == "open"
    ui.press("p enter").see("verb is DELETE")


def test_an_edit_asks_before_it_replaces_another_writers(board, tui):
    board.task(description="First")
    ui = tui(board).press("3 e tab '_and_mine'")
    board.call("task_update", task_id=1, description="Theirs")
    ui.press("ctrl+s").see("someone else saved", "Theirs").press("n").see("First and mine")
    assert board.get(1)["description"] == "Theirs"
    ui.press("ctrl+s y").see("Saved #1")
    assert board.get(1)["description"] == "First and mine"


def test_a_bulk_change_spares_what_changed_after_the_selection(fleet, tui):
    for agent in ("coder", "spare"):
        fleet.agent(agent)
    started, hidden, unchanged = (fleet.task(title, category="ops") for title in ("Started", "Hidden", "Unchanged"))
    ui = tui(fleet).press("3 / 'ops' enter *").see("3 selected")
    fleet.call("task_claim", by="coder", task_id=started)
    fleet.call("task_update", task_id=hidden, category="web")
    ui.miss("Hidden").press("a 'spare' enter").see("#1 is now in progress", "1 selected")
    ui.press("a 'spare' enter").see("#3 is assigned to spare")
    assert [fleet.get(it)["assigned_to_agent"] for it in (started, hidden, unchanged)] == ["coder", None, "spare"]
    assert fleet.get(started)["status"] == "in_progress"


def test_keys_do_not_pass_to_the_neighbour_of_a_card_that_moved(board, tui):
    moved, neighbour, third = (board.task(title) for title in ("Moves", "Neighbour", "Third"))
    ui = tui(board).press("2").on_row("Moves")
    board.status(moved, "in_progress")
    ui.see("has left this list").miss("▌").press("d").see("#1 is now in progress").press("L")
    assert [board.get(it)["status"] for it in (moved, neighbour)] == ["in_progress", "todo"]
    # After a move of the cursor, and after the person's own change, they do.
    ui.press("j d d").see("done 2")
    assert [board.get(it)["status"] for it in (moved, neighbour, third)] == ["in_progress", "done", "done"]


def test_confirmations_come_from_the_result(board, tui):
    board.script("tell.sh", "exit 1")
    board.configure('[transports.default]\ncommand = ["./tell.sh"]\n')
    board.agent("coder")
    task = board.task(assigned_to_agent="coder")
    ui = tui(board).press(": 'cycle' enter").see("! Ran a cycle", "could not be sent")
    board.call("task_unassign", task_id=task)
    ui.press("9 [").on_row("coder").press("r").see("Dropped 1 message").miss("Queued")

    ui.press("7 w 'poll' tab 'every_1h' tab tab 'codr' tab 'Look' enter")
    ui.see("! Saved poll", "codr is not registered").miss("✓ Saved")


def test_a_replay_says_what_came_of_it(board, tui):
    board.call("webhook_source_manage", action="create", name="ci")
    board.call("webhook_template_manage", action="create", name="All", source_id="ci", task_title_template="Fix")
    for body in (b"{}", b"{not json"):
        board.call("webhook_ingest", slug="ci", body_base64=base64.b64encode(body).decode())
    ui = tui(board).press("6").on_row("error").press("r").see("The replay of event 2 failed").miss("✓ Replayed")
    ui.press("j r").see("Replayed event 1: no new task")


def test_taking_over_a_contradiction_keeps_its_alert(fleet, tui):
    fleet.task(assigned_to_agent="coder")
    disagree(fleet, "verb", coder="PUT", reviewer="PATCH")
    ui = tui(fleet).press("5 o y").see("still open").on_row("acknowledged")
    assert fleet.get(1)["assigned_to_agent"] == "human"
    ui.press("c p enter 5 [ [ [").see("Nothing needs you")
