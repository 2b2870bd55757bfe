"""Escalation rules: their fields, and how one applies to a task."""

from typing import Annotated

from pydantic import Field

from taskctl.escalation.triggers import TRIGGER_NAMES
from taskctl.formats.inputs import Flags, Input, optional
from taskctl.formats.templates import Template, only_variables
from taskctl.formats.values import HUMAN, AgentId, Count, Minutes, Name, Priority, one_of
from taskctl.store.tables.escalations import escalation_rules
from taskctl.store.transaction import Row, Tx

VARIABLES = (
    *("task_title", "task_id", "priority", "priority_name", "agent", "status"),
    *("category", "deadline", "escalation_reason", "timeout", "timestamp"),
)
TriggerName = Annotated[str, one_of(*TRIGGER_NAMES), Flags("--trigger")]
# What holds for an escalation that no rule covers.
NO_RULE: Row = {
    **dict.fromkeys(("id", "timeout_minutes", "sms_template", "priority_override")),
    "to_agent": HUMAN,
    "cooldown_minutes": 30,
    "max_escalations": 1,
}
_ENABLED = escalation_rules.select().where(escalation_rules.c.enabled).order_by(escalation_rules.c.id)


class RuleFields(Input):
    name: Name = optional("What it is for")
    trigger_condition: TriggerName = optional("What it watches for")
    task_category: Annotated[Name | None, Flags("--category")] = optional("Only tasks of this category")
    from_agent: AgentId | None = optional("Only tasks of this agent")
    to_agent: AgentId = optional("Who is told", HUMAN)
    timeout_minutes: Annotated[Minutes | None, Flags("--timeout")] = optional(
        "The threshold; 0 is at once, and unset is the board's setting"
    )
    sms_template: Annotated[Template, only_variables(*VARIABLES)] | None = optional("The wording of its message")
    enabled: bool = optional("Whether it fires", True)
    priority_override: Priority | None = optional("The priority that it gives the task")
    cooldown_minutes: Annotated[Minutes, Flags("--cooldown")] = optional("The wait before it climbs or repeats", 30)
    max_escalations: Annotated[Count, Field(ge=1), Flags("--max")] = optional("How often it tells of one cause", 3)


def enabled_rules(tx: Tx) -> list[Row]:
    return tx.rows(_ENABLED)


def covers(rule: Row, trigger: str, agent: str | None, categories: set[str]) -> bool:
    in_category = rule["task_category"] is None or rule["task_category"] in categories
    return rule["trigger_condition"] == trigger and rule["from_agent"] in (None, agent) and in_category
