"""Imports the plugin's escalation rules and history."""

from functools import partial

import sqlalchemy as sa

from taskctl.escalation.rules import RuleFields
from taskctl.escalation.triggers import TRIGGERS
from taskctl.expiry import OPEN_STATUSES
from taskctl.formats.text import count
from taskctl.store.constructs import among
from taskctl.store.tables.escalations import escalation_rules, escalations
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.transfer.batches import is_empty
from taskctl.transfer.plugin_copier import Copier
from taskctl.transfer.starting_rules import starting_rules

_PENDING = sa.select(sa.func.count()).where(escalations.c.status == "pending")


def copy_escalations(copier: Copier) -> None:
    rule_ids = _copy_rules(copier)
    pending_before = copier.tx.value(_PENDING)
    standing: dict[str, list[tuple[int, int]]] = {}
    copier.copy("escalation_history", escalations, partial(_escalation, copier, rule_ids, standing))
    for trigger, causes in standing.items():
        _remember_causes(copier.tx, trigger, causes)
    if pending := copier.tx.value(_PENDING) - pending_before:
        copier.report.afterwards.append(
            f"{count(pending, 'unanswered escalation')} will not be sent again, except in the daily reminder. "
            "See: taskctl escalation list --status pending"
        )


def _copy_rules(copier: Copier) -> dict[int, int]:
    """On an unused board the plugin's rules take the place of the starting ones, which would repeat their alerts."""
    tx = copier.tx
    ours = starting_rules(tx) if copier.loader.board_was_empty and is_empty(tx, escalations) else []
    ours = ours if len(ours) == tx.value(sa.select(sa.func.count()).select_from(escalation_rules)) else []
    if not any(True for _ in copier.data.rows("escalation_rules")):
        return {}
    tx.execute(escalation_rules.delete().where(among(escalation_rules.c.id, [rule["id"] for rule in ours])))
    ids = copier.copy("escalation_rules", escalation_rules, partial(_rule, copier), ("name", "created_at"))
    if copier.report.imported["escalation_rules"] and not ours:
        copier.report.afterwards.append("The plugin's rules were added to the board's own. See: taskctl rule list")
    covered = {
        rule["trigger_condition"]
        for rule in tx.rows(escalation_rules.select())
        if rule["enabled"] and rule["task_category"] is None and rule["from_agent"] is None
    }
    for rule in ours:
        if rule["trigger_condition"] in covered:
            copier.report.changed("A rule of the plugin replaced this starting rule", rule["name"])
        else:
            copier.loader.writer.insert(
                escalation_rules, [rule | {"id": copier.loader.writer.next_id(escalation_rules)}]
            )
    return ids


def _rule(copier: Copier, where: str, row: Row) -> Row:
    given = {name: value for name, value in row.items() if value != "" or name in ("name", "to_agent")}
    for name in ("timeout_minutes", "cooldown_minutes", "max_escalations"):
        if given.get(name) == 0:
            del given[name]
            copier.report.changed("The plugin takes 0 as unset, so it is unset here", f"{where}: {name}")
    return copier.disabled_if_refused(RuleFields, where, given)


def _escalation(
    copier: Copier, rule_ids: dict[int, int], standing: dict[str, list[tuple[int, int]]], where: str, row: Row
) -> Row:
    """With no `due_at`, none is sent again or climbs."""
    trigger, is_latest, task_is_closed = row["trigger_condition"], row.pop("is_latest"), row.pop("task_is_closed")
    rule_id = rule_ids.get(row.get("rule_id", 0))
    if trigger in TRIGGERS and row["status"] == "pending" and (task_is_closed or not is_latest):
        row["status"] = "expired"
        copier.report.changed("An unanswered alert was repeated later, or its task has closed, so it expired", where)
    if trigger in TRIGGERS and rule_id and is_latest and row["status"] in OPEN_STATUSES and not task_is_closed:
        standing.setdefault(trigger, []).append((rule_id, row["task_id"]))
    text = row.get("message_sent", trigger)
    return row | {"rule_id": rule_id, "notified_at": row["created_at"], "reason": text, "message_sent": text}


def _remember_causes(tx: Tx, trigger: str, causes: list[tuple[int, int]]) -> None:
    """What the plugin has already raised is not raised again, and expires when its cause clears."""
    other = escalations.alias()
    latest = sa.select(sa.func.max(other.c.id)).where(
        other.c.rule_id == sa.bindparam("_rule"), other.c.task_id == sa.bindparam("_task")
    )
    since = sa.select(TRIGGERS[trigger].since).where(tasks.c.id == sa.bindparam("_task")).scalar_subquery()
    update = escalations.update().where(escalations.c.id == latest.scalar_subquery()).values(cause_since=since)
    tx.connection.execute(update, [{"_rule": rule_id, "_task": task_id} for rule_id, task_id in causes])
    unmarked = tasks.update().where(
        among(tasks.c.id, [task_id for _, task_id in causes]), tasks.c.escalation_level == 0
    )
    tx.execute(unmarked.values(escalation_level=1))
