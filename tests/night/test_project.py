"""One real program writes code in a project, and the other reviews it."""

import shutil

from tests.night.model import Call, Shell
from tests.night.stage import command_in, finish, in_order
from tests.shop import LANDED, Shop


def read(turn):
    return Call("Read", {"file_path": "prices"}) if turn.api == "anthropic" else Shell("cat prices")


def write(text):
    call = Call("Write", {"file_path": "prices", "content": f"{text}\n"})
    return lambda turn: call if turn.api == "anthropic" else Shell(f"echo {text} > prices")


def approve(turn):
    return command_in(turn, "If it does what")


def reject(turn):
    return command_in(turn, "If it must change", **{"WHAT MUST CHANGE": "Keep the coffee"})


def test_a_check_a_conflict_a_rejection_and_a_landing(night):
    fleet, model = night.fleet, night.model
    transport = fleet.config.path.read_text()
    shop = Shop(fleet)
    shop.configure(transport)
    # Where the workers' settings are when they go through a server.
    (fleet.home / "elsewhere").mkdir(exist_ok=True)
    shutil.copy(fleet.config.path, fleet.home / "elsewhere")
    shop.make_dirty()
    before = shop.users_state()
    tea, coffee = fleet.task("Price tea", project="shop", reviewer="critic"), fleet.task("Price coffee", project="shop")

    def first_runs(turn):
        if "Price tea" in turn.prompts[0]:
            return in_order(read, write("BROKEN"), finish, write("tea 2"), finish)(turn)
        return in_order(read, write("coffee 3"), finish)(turn)

    def review(*steps):
        model.script = in_order(*steps)
        night.drain(agent="critic", program="codex" if night.program == "claude" else "claude")

    def work(*steps):
        model.script = in_order(*steps)
        night.drain()

    model.script = first_runs
    night.drain()
    assert shop.status(tea, coffee) == ["review", "done"]
    assert any("prices:BROKEN" in result for turn in model.turns for result in turn.results)

    review(lambda turn: command_in(turn, "This folder is a copy"), approve)
    assert "+tea 2" in model.turns[-1].prompts[-1] and "+tea 2" in model.turns[-1].results[0]
    work(read, write("tea 2"), finish)
    assert "conflicts with" in model.turns[-1].prompts[-1] and "<<<<<<<" in model.turns[-1].results[0]
    review(reject)
    work(read, write("tea 2, coffee 3"), finish)
    assert "Keep the coffee" in model.turns[-1].prompts[-1]
    review(approve)

    assert shop.status(tea) == ["done"] and shop.git("show", f"{LANDED}:prices") == "tea 2, coffee 3"
    assert shop.files() == ["README", "prices"] and shop.worktrees() == [] and shop.users_state() == before
    assert night.messages() == []
