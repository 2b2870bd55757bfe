"""Reading and changing the board's settings by their dotted keys."""

from typing import Any

from taskctl.config.permissions import EVERY_AGENT
from taskctl.config.settings import BoardSettings, SchedulerSettings
from taskctl.errors import Invalid, did_you_mean
from taskctl.formats.jsonio import Json
from taskctl.formats.values import HUMAN, parse_agent_id
from taskctl.store.tables.board import board
from taskctl.store.transaction import Tx

_PERMISSIONS = "permissions."


def all_settings(settings: BoardSettings) -> list[Json]:
    rows = [("timezone", settings.timezone, "The zone in which times are typed and shown")]
    for name in ("quiet_hours", "daily_report"):
        rows.append((name, getattr(settings, name), BoardSettings.model_fields[name].description or ""))
    for name, field in SchedulerSettings.model_fields.items():
        rows.append((f"scheduler.{name}", getattr(settings.scheduler, name), field.description or ""))
    listed = [{"key": key, "value": value, "description": description} for key, value, description in rows]
    return listed + [
        {"key": _PERMISSIONS + agent, "value": groups, "description": "Permission groups"}
        for agent, groups in sorted(settings.permissions.items())
    ]


def one_setting(settings: BoardSettings, key: str) -> Json:
    by_key = {setting["key"]: setting for setting in all_settings(settings)}
    plain = key if key.startswith(_PERMISSIONS) else key.lower().replace("-", "_")
    if found := by_key.get(plain) or by_key.get(f"scheduler.{plain}"):
        return found
    raise Invalid(f"There is no setting {key!r}", did_you_mean(key, by_key), {"key": "not a setting"})


def change_setting(tx: Tx, key: str, value: Any) -> None:
    if key.startswith(_PERMISSIONS):
        change_permissions(tx, key.removeprefix(_PERMISSIONS), value)
        return
    key = one_setting(tx.settings, key)["key"]
    section, _, name = key.partition(".")
    if name:
        changes: Json = {section: tx.settings.scheduler.model_dump() | {name: value}}
    else:
        changes = {key: _zone(value) if key == "timezone" else value}
    save_settings(tx, changes, {"key": key, "value": value})


def change_permissions(tx: Tx, typed: str, groups: Any) -> str:
    """None removes the entry. Returns the agent's id."""
    try:
        agent_id = typed if typed == EVERY_AGENT else parse_agent_id(typed)
    except ValueError as error:
        raise Invalid(str(error)) from None
    if agent_id == HUMAN:
        raise Invalid(f"{HUMAN} is the operator, who may do everything")
    entries = {
        agent: held for agent, held in (tx.settings.permissions | {agent_id: groups}).items() if held is not None
    }
    save_settings(tx, {"permissions": entries}, {"key": _PERMISSIONS + agent_id, "value": groups})
    return agent_id


def save_settings(tx: Tx, changes: Json, event: Json) -> None:
    earlier, tx.settings = tx.settings, BoardSettings.parse(tx.settings.model_dump() | changes)
    if tx.settings.daily_report != earlier.daily_report:
        # The first goes when that time next comes.
        tx.update(board, 1, {"last_report_at": tx.now})
    tx.update(board, 1, {"settings": tx.settings.model_dump_json()})
    tx.emit("config.changed", event)


def _zone(typed: Any) -> str:
    from taskctl.formats.times import zone_name

    try:
        return zone_name(str(typed))
    except ValueError as error:
        raise Invalid(f"timezone: {error}", fields={"value": str(error)}) from None
