"""Hearing from an agent."""

from taskctl.store.tables.agents import agents
from taskctl.store.transaction import Tx


def note_sign_of_life(tx: Tx, agent_id: str) -> None:
    was_timed_out = tx.get(agents, agent_id, "agent")["timed_out_at"] is not None
    tx.update(agents, agent_id, {"last_seen_at": tx.now, "timed_out_at": None})
    if was_timed_out:
        from taskctl.expiry import expire_agent_timeouts

        tx.emit("agent.recovered", {"agent_id": agent_id})
        expire_agent_timeouts(tx, [agent_id])
