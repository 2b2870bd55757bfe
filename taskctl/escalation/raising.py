"""Escalations that a caller raises: questions, which wait for their answer, and alerts, which end with their cause."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

import sqlalchemy as sa

from taskctl.errors import Invalid
from taskctl.escalation.create import Cause, record
from taskctl.escalation.notify import tell_due
from taskctl.escalation.rules import NO_RULE, covers, enabled_rules
from taskctl.expiry import OPEN_STATUSES, expire
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.store.rows import Escalation, Task
from taskctl.store.tables.escalations import escalations
from taskctl.store.transaction import Row, Tx

AlertTrigger = Literal["system", "agent_trouble", "budget", "landing", "review"]
_BY_CAUSE = sa.select(escalations.c.id).where(escalations.c.cause == sa.bindparam("cause"))


def raise_alert(
    tx: Tx,
    trigger: AlertTrigger,
    key: str | int,
    text: str,
    *,
    task: Task | None = None,
    agent: str | None = None,
    urgent: bool = False,
) -> bool:
    """Tells a person, and never again until `clear_alert` or its task's closing, answered or not. True if it is new."""
    name = f"{trigger}:{key}"
    if tx.value(_BY_CAUSE, cause=name):
        return False
    about = [task] if task else []
    rule = _first_rule(tx, trigger, agent, about)
    to_agent = HUMAN if rule["to_agent"] == agent else rule["to_agent"]
    _record_and_tell(tx, Cause(rule, trigger, about, text, agent, to_agent, name=name, urgent=urgent), SYSTEM)
    return True


def reword_alert(tx: Tx, trigger: AlertTrigger, key: str | int, text: str) -> None:
    """Keeps an alert true as its cause changes, and tells nobody again."""
    # A message that is held, and every reminder, is made from `message_sent`.
    words = {"reason": text, "message_sent": sa.func.replace(escalations.c.message_sent, escalations.c.reason, text)}
    tx.execute(escalations.update().where(escalations.c.cause == f"{trigger}:{key}").values(words))


def clear_alert(tx: Tx, trigger: AlertTrigger, key: str | int) -> None:
    """Closes the alert, withdraws its message if that has not gone yet, and lets a recurrence be told afresh."""
    expire(tx, tx.values(_BY_CAUSE, cause=f"{trigger}:{key}"))


def raise_escalation(
    tx: Tx,
    *,
    task: Task | None,
    trigger: str,
    reason: str,
    from_agent: str | None,
    to_agent: str | None = None,
    options: Sequence[str] = (),
) -> Escalation:
    """The first rule that covers it gives its wording and repeats. Asking again, unanswered, asks only once."""
    if to_agent == from_agent and to_agent not in (None, HUMAN):
        # It could then answer itself, and so take or unblock any task.
        raise Invalid(f"{to_agent} cannot escalate to itself", fields={"to_agent": "is the asker"})
    about = [task] if task else []
    rule = _first_rule(tx, trigger, from_agent, about)
    same = escalations.select().where(
        escalations.c.task_id == (task and task["id"]),
        escalations.c.trigger_condition == trigger,
        escalations.c.from_agent == from_agent,
        escalations.c.reason == reason,
        escalations.c.status.in_(OPEN_STATUSES),
    )
    if existing := tx.row_as(Escalation, same.where(escalations.c.to_agent == to_agent) if to_agent else same):
        return existing
    to_agent = to_agent or (HUMAN if rule["to_agent"] == from_agent else rule["to_agent"])
    cause = Cause(
        rule, trigger, about, reason, from_agent, to_agent, None, rule["timeout_minutes"] or 0, options=options
    )
    return tx.get(escalations, _record_and_tell(tx, cause, from_agent or tx.caller), "escalation")


def _first_rule(tx: Tx, trigger: str, agent: str | None, about: list[Task]) -> Row:
    categories = {task["category"] for task in about}
    return next((rule for rule in enabled_rules(tx) if covers(rule, trigger, agent, categories)), NO_RULE)


def _record_and_tell(tx: Tx, cause: Cause, actor: str) -> int:
    [escalation_id] = record(tx, [cause], actor, tx.now + timedelta(minutes=cause.rule["timeout_minutes"] or 0))
    tell_due(tx, escalations.c.id == escalation_id)
    return escalation_id
