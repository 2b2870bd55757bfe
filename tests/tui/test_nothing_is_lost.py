"""Whatever is cut says so and opens in full, and nothing is destroyed without a question."""

import pytest
from rich.console import Console

from taskctl.tui.comparison import side_by_side
from taskctl.tui.markdown import markdown


def drawn(renderable):
    console = Console(width=100, color_system=None)
    with console.capture() as capture:
        console.print(renderable)
    return [line.rstrip() for line in capture.get().splitlines()]


@pytest.mark.parametrize(
    "code",
    [
        "Call __init__ and _private_ in __main__.py",
        "def f(*args, **kwargs): return 2*3*4 + x**2 + y**2",
        "Delete src/*.py and lib/*.py, then **/*.pyc and **/build",
        r"Match \d+\.\* in \\server\_share &amp; rows[0](x)",
        "if ready:\n    go()",
    ],
)
def test_code_in_a_description_keeps_every_character(code):
    assert drawn(markdown(code)) == code.splitlines()


def test_emphasis_in_prose_is_still_shown_as_emphasis():
    assert drawn(markdown("**Note:** do *not* (**ever**) drop **`it`**.")) == ["Note: do not (ever) drop it."]


@pytest.mark.parametrize(
    ("ours", "theirs", "marks"),
    [
        ({"read": {"port": 1}, "write": {"port": 2}}, {"write": {"port": 1}, "read": {"port": 2}}, 4),
        ("[1, 2, 3]", [2, 1, 3], 4),
        ("stop\nstart", "start\nstop", 2),
        ("same\n" * 5000 + "ours", "same\n" * 5000 + "theirs", 2),
    ],
    ids=["objects", "lists", "lines", "far down"],
)
def test_every_difference_is_marked(ours, theirs, marks):
    assert "".join(drawn(side_by_side({"a": ours, "b": theirs}))).count("≠") == marks


def test_a_long_question_says_that_it_is_cut_and_opens_in_full(board, tui):
    question = "\n".join(f"Point {number}." for number in range(40)) + "\nSo may I?"
    board.call("escalation_trigger", by="coder", task_id=board.task(), reason=question)
    ui = tui(board).press("5").see("more lines · Enter").miss("So may I?")
    ui.press("r").see("more lines · PgDn").press("pagedown " * 6).see("So may I?").press("escape")
    ui.press("enter").see("more lines · PgDn").press("pagedown pagedown").see("So may I?").press("escape")
    ui.press("r enter").see("this is required").press("'Yes' enter").see("Nothing needs you").miss("Point 1.")


def test_text_past_the_limit_opens_in_full(board, tui):
    board.task(description="x " * 15_000 + "\nThe very end.")
    ui = tui(board).press("3 enter G").see("V shows the whole text").miss("The very end.")
    ui.press("V G").see("The very end.")


def test_what_would_be_destroyed_is_asked_about(board, tui):
    def agent():
        return board.call("agent_query", action="get", agent_id="coder")

    def source():
        return board.call("webhook_source_manage", action="get", id="ci")

    board.agent("coder", display_name="Old")
    board.call("webhook_source_manage", action="create", name="ci")
    ui = tui(board).press("4 n 'coder' tab 'New' enter").see("coder already exists. Overwrite").press("n")
    assert agent()["display_name"] == "Old"
    ui.press("ctrl+q").see("Quit, and lose").press("n enter y").see("Saved coder")
    assert agent()["display_name"] == "New"

    ui.press("6 tab e tab tab n enter").see("Delete the secret of ci?").press("n")
    assert source()["has_secret"]
    ui.press("escape").see("Discard").press("n enter y").see("Saved ci")
    assert not source()["has_secret"]


def test_ids_commands_and_secrets_have_a_copy_key(board, tui):
    board.call("escalation_trigger", by="coder", task_id=board.task(), reason="May I run `rm -r build`?")
    ui = tui(board).press("3 y").see("Copied 1")
    assert ui.app.clipboard == "1"
    ui.press("5 Y enter")
    assert ui.app.clipboard == "rm -r build"
    ui.press("6 tab n 'CI' enter ctrl+c").see("shown only now")
    assert len(ui.app.clipboard) > 20 and ui.app.clipboard in ui.text
    ui.press("escape 3 n").paste("One\r\nand two\n").press("enter").on_row("One and two")
