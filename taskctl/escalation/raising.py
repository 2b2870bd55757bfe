"""Escalations that a caller raises. Each waits for its answer, whatever becomes of its task."""

from datetime import timedelta

from taskctl.errors import Invalid
from taskctl.escalation.create import Cause, record
from taskctl.escalation.notify import tell_due
from taskctl.escalation.rules import NO_RULE, covers, enabled_rules
from taskctl.expiry import OPEN_STATUSES
from taskctl.formats.values import HUMAN
from taskctl.store.tables.escalations import escalations
from taskctl.store.transaction import Row, Tx


def raise_escalation(
    tx: Tx, *, task: Row | None, trigger: str, reason: str, from_agent: str | None, to_agent: str | None = None
) -> Row:
    """The first rule that covers it gives its wording and repeats. Asking again, unanswered, asks only once."""
    if to_agent == from_agent and to_agent not in (None, HUMAN):
        # It could then answer itself, and so take or unblock any task.
        raise Invalid(f"{to_agent} cannot escalate to itself", fields={"to_agent": "is the asker"})
    categories = {task["category"]} if task else set()
    rule = next((rule for rule in enabled_rules(tx) if covers(rule, trigger, from_agent, categories)), NO_RULE)
    same = escalations.select().where(
        escalations.c.task_id == (task and task["id"]),
        escalations.c.trigger_condition == trigger,
        escalations.c.from_agent == from_agent,
        escalations.c.reason == reason,
        escalations.c.status.in_(OPEN_STATUSES),
    )
    if existing := tx.row(same.where(escalations.c.to_agent == to_agent) if to_agent else same):
        return existing
    to_agent = to_agent or (HUMAN if rule["to_agent"] == from_agent else rule["to_agent"])
    delay = rule["timeout_minutes"] or 0
    cause = Cause(rule, trigger, [task] if task else [], reason, from_agent, to_agent, None, delay)
    [escalation_id] = record(tx, [cause], from_agent or tx.caller, tx.now + timedelta(minutes=delay))
    tell_due(tx, escalations.c.id == escalation_id)
    return tx.get(escalations, escalation_id, "escalation")
