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
    board.agent("coder")
    ui = tui(board).press("4 e 'Mine'")
    board.agent("coder", display_name="Theirs")
    ui.press("enter").see("someone else saved", "Theirs").press("n").see("Mine")
    assert board.call("agent_query", action="get", agent_id="coder")["display_name"] == "Theirs"
    ui.press("enter y").see("Saved coder")
    assert board.call("agent_query", action="get", agent_id="coder")["display_name"] == "Mine"


def test_confirmations_come_from_the_result(board, tui):
    board.script("tell.sh", "exit 1")
    board.configure('[transports.human]\ncommand = ["./tell.sh"]\n')
    board.call("escalation_trigger", by="coder", task_id=board.task(), reason="May I?")
    ui = tui(board).press(": 'cycle' enter").see("! Ran a cycle", "could not be sent").press("9 [").on_row("human")
    board.call("escalation_respond", escalation_id=1, response="resolve", message="Yes")
    ui.press("f ctrl+u enter").on_row("coder")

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
