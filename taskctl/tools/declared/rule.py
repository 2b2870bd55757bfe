"""Escalation rules."""

from taskctl.escalation.rules import RuleFields, TriggerName
from taskctl.expiry import expire_where
from taskctl.formats.inputs import Input, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import Id, Name
from taskctl.formats.versions import Guarded, versioned
from taskctl.store.paging import Listing, page
from taskctl.store.tables.escalations import escalation_rules, escalations
from taskctl.store.transaction import Row, Tx
from taskctl.tools.declaration import action

_GROUP = "escalation_admin"


class RuleRef(Input):
    id: Id = required("The rule")


class NewRule(RuleFields):
    name: Name = required("What it is for")
    trigger_condition: TriggerName = required("What it watches for")


class RuleEdit(Guarded, RuleFields, RuleRef):
    pass


def _rule(tx: Tx, rule_id: int) -> Row:
    return tx.get(escalation_rules, rule_id, "escalation rule")


@action(
    "escalation_rules_manage.list",
    _GROUP,
    "rule list",
    "rule list",
    writes=False,
    columns="id name trigger_condition to_agent timeout_minutes enabled",
)
def list_all(tx: Tx, args: Listing) -> Json:
    """List the rules."""
    return page(tx, args, escalation_rules.select().order_by(escalation_rules.c.id))


@action("escalation_rules_manage.get", _GROUP, "rule get ID", "rule get 2", writes=False)
def get(tx: Tx, args: RuleRef) -> Json:
    """Show a rule."""
    return versioned(_rule(tx, args.id))


@action(
    "escalation_rules_manage.create",
    _GROUP,
    "rule create NAME",
    'rule create "Ops stuck" --trigger timeout --category ops --to lead --timeout 10',
)
def create(tx: Tx, args: NewRule) -> Json:
    """Add a rule."""
    rule = tx.insert(escalation_rules, args.model_dump() | {"created_at": tx.now, "updated_at": tx.now})
    tx.emit("rule.created", {"id": rule["id"]})
    return rule


@action(
    "escalation_rules_manage.update",
    _GROUP,
    "rule update ID",
    "rule update 2 --timeout 2h",
    edits=True,
    aliases=("rule enable enabled=true", "rule disable enabled=false"),
)
def update(tx: Tx, args: RuleEdit) -> Json:
    """Change a rule."""
    before, changes = args.unchanged(_rule(tx, args.id), f"Rule {args.id}"), args.given("id")
    after = before | changes | {"updated_at": tx.now}
    tx.update(escalation_rules, args.id, changes | {"updated_at": tx.now})
    if not after["enabled"] or after["trigger_condition"] != before["trigger_condition"]:
        expire_where(tx, escalations.c.rule_id == args.id, why="its rule was changed")
    tx.emit("rule.updated", {"id": args.id, "fields": list(changes)})
    return after


@action("escalation_rules_manage.delete", _GROUP, "rule delete ID", "rule delete 11")
def delete(tx: Tx, args: RuleRef) -> Json:
    """Remove a rule. Its open automatic escalations expire."""
    rule = _rule(tx, args.id)
    expire_where(tx, escalations.c.rule_id == args.id, why="its rule was deleted")
    tx.delete(escalation_rules, args.id)
    tx.emit("rule.deleted", {"id": args.id})
    return rule | {"deleted": True}
