"""An agent's trouble, which is no fault of its tasks: the pause, telling the person, and the recovery."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import sqlalchemy as sa
from pydantic import Field

from taskctl.agents.liveness import TROUBLES
from taskctl.escalation.raising import clear_alert, raise_alert
from taskctl.formats.inputs import Input, optional, required
from taskctl.formats.text import one_line
from taskctl.formats.times import local_text
from taskctl.formats.values import Text, one_of
from taskctl.runs import admission
from taskctl.store.rows import Agent, Run
from taskctl.store.tables.agents import agents
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.queue import NOW

_ALERT_BACKOFFS = 30
# The first pause in backoffs, and the longest in seconds. Each is twice the one before.
_PAUSES = {"limit": (6, 3600), "rate_limit": (6, 3600), "login": (6, 900), "billing": (6, 900)}
_PAUSES |= {"outage": (1, 900), "failing": (1, 900)}
_LONGEST_LIMIT = timedelta(days=32)
_NEED_A_PERSON = ("login", "billing")
_DRAIN_WAITS_FOR_A_RESET = timedelta(minutes=5)
_NO_TROUBLE = dict.fromkeys(("trouble", "trouble_note", "trouble_since", "trouble_alert_at", "paused_until"))
_ALERT_IS_DUE = sa.select(agents.c.agent_id).where(agents.c.trouble_alert_at <= NOW).order_by(agents.c.agent_id)


class Trouble(Input):
    kind: Annotated[str, one_of(*_PAUSES)] = required("`limit` is a usage limit whose reset is known")
    words: Text = required("The program's last words")
    resets_at: Annotated[float, Field(ge=0, lt=10**11)] | None = optional("In seconds since 1970")


def pause_agent(tx: Tx, agent: Agent, trouble: Trouble, backoff_seconds: float) -> None:
    """Runs that fail together make one pause."""
    name, kind = agent["agent_id"], trouble.kind
    reset = min(datetime.fromtimestamp(trouble.resets_at or 0, UTC), tx.now + _LONGEST_LIMIT)
    if kind == "limit" and reset <= tx.now:
        kind = "rate_limit"
    paused_until = max(agent["paused_until"] or tx.now, tx.now)
    is_paused = paused_until > tx.now
    if is_paused and kind not in ("limit", *_NEED_A_PERSON):
        return
    backoffs, longest = _PAUSES[kind]
    gap = timedelta(seconds=min(longest, backoffs * backoff_seconds * 2 ** min(agent["pauses"], 30)))
    until = max(paused_until, reset) if kind == "limit" else paused_until if is_paused else tx.now + gap
    changes: Row = {"trouble": kind, "trouble_note": trouble.words[-1000:], "paused_until": until}
    if agent["trouble"] in _NEED_A_PERSON and kind not in _NEED_A_PERSON:
        # Nothing has shown that to be over, and its return would be told as news.
        changes |= {"trouble": agent["trouble"], "trouble_note": agent["trouble_note"]}
    changes["pauses"] = agent["pauses"] + (not is_paused)
    if agent["trouble"] is None:
        alert_at = tx.now + timedelta(seconds=_ALERT_BACKOFFS * backoff_seconds)
        changes |= {"trouble_since": tx.now, "trouble_alert_at": alert_at}
    if kind in _NEED_A_PERSON and agent["trouble"] not in _NEED_A_PERSON:
        # What they may have heard so far asked nothing of them.
        clear_alert(tx, "agent_trouble", name)
        changes["trouble_alert_at"] = tx.now
    tx.update(agents, name, changes)
    event = "agent.rate_limited" if kind.endswith("limit") else "agent.paused"
    tx.emit(event, {"agent_id": name, "trouble": kind, "seconds": (until - tx.now).total_seconds()})
    tell_of_trouble(tx)


def end_trouble(tx: Tx, agent: Agent) -> None:
    if agent["trouble"] or agent["paused_until"]:
        tx.update(agents, agent["agent_id"], _NO_TROUBLE)
        clear_alert(tx, "agent_trouble", agent["agent_id"])
        tx.emit("agent.resumed", {"agent_id": agent["agent_id"]})


def is_a_retry(agent: Agent, run: Run) -> bool:
    """Whether the run began after the pause. One that was under way before it proves nothing about a limit."""
    return agent["paused_until"] is None or run["started_at"] >= agent["paused_until"]


def note_first_reply(tx: Tx, run: Run) -> None:
    """A model that answers shows that its provider is back, long before the run succeeds."""
    agent = tx.find(agents, run["agent_id"])
    if agent and agent["trouble"] not in (None, "failing") and is_a_retry(agent, run):
        end_trouble(tx, agent)


def alert_is_due(tx: Tx, agent: admission.AgentLoad) -> bool:
    """Not while a retry is running, which may be the recovery, nor if no work is left to be held up."""
    if agent["trouble_alert_at"] is None or agent["trouble_alert_at"] > tx.now:
        return False
    return (agent["paused_until"] or tx.now) > tx.now or admission.choose(tx, agent).task is not None


def tell_of_trouble(tx: Tx) -> list[str]:
    """Returns the agents that the person was told of."""
    names = tx.values(_ALERT_IS_DUE, now=tx.now)
    due = [agent for agent in admission.agent_loads(tx, names).values() if alert_is_due(tx, agent)] if names else []
    for agent in due:
        raise_alert(tx, "agent_trouble", agent["agent_id"], explained(tx, agent), agent=agent["agent_id"])
        tx.update(agents, agent["agent_id"], {"trouble_alert_at": None})
    return [agent["agent_id"] for agent in due]


def stops_a_drain(tx: Tx, agent: Agent) -> bool:
    """A drain waits until the person is told, or for a reset that is near."""
    if not agent["trouble"] or (until := agent["paused_until"] or tx.now) <= tx.now:
        return False
    if tx.board.config.fixed_now:
        return True
    if agent["trouble"] == "limit":
        return until > max(agent["trouble_alert_at"] or tx.now, tx.now + _DRAIN_WAITS_FOR_A_RESET)
    return agent["trouble_alert_at"] is None


def explained(tx: Tx, agent: Agent) -> str:
    name, kind = agent["agent_id"], agent["trouble"] or ""
    retry = f"Its worker keeps trying. To try now: taskctl agent resume {name}"
    advice = {
        "limit": f"Its worker goes on at {local_text(agent['paused_until'] or tx.now, tx.zone)}.",
        "login": f"Log it in again. {retry}",
        "billing": f"Add credit. {retry}",
        "failing": f"If the tasks are at fault, block them: `taskctl task runs --agent {name}` lists them. {retry}",
    }.get(kind, retry)
    words = one_line(" ".join((agent["trouble_note"] or "").split())[-400:], 400)
    said = f' Its last words: "{words}".' if words else ""
    return f"{name} {TROUBLES[kind]}, and its tasks wait.{said} {advice}"
