"""Budgets over the real programs, with a model that never stops."""

from tests.night.model import Shell, Slow
from tests.night.stage import finish

# The model's replies grow a little, and none in these scenes is larger.
_REPLY_TOKENS = 1400


def endless(_turn):
    return Shell("sleep 0.5")


def finish_at_once(turn):
    return "That is all." if turn.results and '"done"' in turn.results[-1] else finish(turn)


def test_a_token_budget_stops_parallel_programs_and_they_go_on_when_it_is_raised(night):
    tasks = [night.fleet.task() for _ in range(2)]
    night.fleet.call("budget_set", tokens=5000)

    def spent():
        return night.model.served["input_tokens"] + night.model.served["output_tokens"]

    # On a busy machine, a model that answers at once would outrun any worker.
    night.model.script = lambda turn: Slow(endless(turn)) if spent() >= 5000 else endless(turn)
    night.drain("--concurrency", 2)
    assert 5000 <= spent() <= 5000 + 2 * _REPLY_TOKENS
    assert ([run["outcome"] for run in night.runs()], night.statuses()) == (["over_budget"] * 2, ["todo"] * 2)
    [message] = night.messages()
    assert "budget" in message
    night.fleet.call("budget_set", tokens="1m")
    night.model.script = finish_at_once
    night.drain("--concurrency", 2)
    assert (night.statuses(), night.messages()) == (["done"] * len(tasks), [message])


def test_a_dollar_budget_binds_a_subscription_or_says_that_it_cannot(night):
    for _ in range(2):
        night.fleet.task()
    night.fleet.call("budget_set", usd=0.06)
    night.model.script = endless if night.program == "claude" else finish_at_once
    night.drain("--concurrency", 2)
    [budget], [message] = night.fleet.items("budget_list"), night.messages()
    if night.program == "codex":
        assert (budget["spent_usd"], "no cost is known" in message) == (None, True)
        return
    mean_reply = budget["spent_usd"] / len(night.model.turns)
    assert 0.06 <= budget["spent_usd"] <= 0.06 + 2.2 * mean_reply
    assert night.statuses() == ["todo"] * 2
