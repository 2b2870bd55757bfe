"""The board's settings and permissions, and pausing it."""

from taskctl.admin import settings
from taskctl.config import permissions
from taskctl.config.permissions import ANYONE, OPERATOR
from taskctl.config.settings import Grants
from taskctl.errors import NotFound
from taskctl.formats.inputs import Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import JsonValue, Name
from taskctl.formats.versions import NEW, Guarded, require_version, version_of, versioned
from taskctl.store.paging import Listing, page_of
from taskctl.store.transaction import Tx
from taskctl.tools.declaration import NoInput, action


class Key(Input):
    key: Name = required("Such as timezone or scheduler.cleanup_days")


class Setting(Guarded, Key):
    value: JsonValue = required("Its new value")


class Holder(Input):
    agent_id: Name = required("An agent, or * for all without an entry of their own")


class Someone(Input):
    agent_id: Name | None = optional("Default: the caller")


class Entry(Holder):
    groups: Grants = required("Groups or aliases")


class Replacement(Guarded, Entry):
    pass


@action("board_info", ANYONE, "whoami", "whoami --as coder", listed=False, aliases=("me|info",))
def info(tx: Tx, args: NoInput) -> Json:
    """Show who is calling, what they may do, and the board's time."""
    return {
        "caller": tx.caller,
        "groups": [group for group in permissions.GROUPS if group in tx.groups],
        "timezone": tx.settings.timezone,
        "now": tx.now,
        "paused": tx.settings.paused,
    }


@action(
    "config_query.list",
    "system",
    "config list",
    "config list",
    listed=False,
    columns="key value description",
    aliases=("config show",),
    fallbacks=("config get",),
)
def list_all(tx: Tx, args: Listing) -> Json:
    """List the board's settings."""
    return page_of(args, settings.all_settings(tx.settings))


@action("config_query.get", "system", "config get KEY", "config get timezone", listed=False, fallbacks=("config KEY",))
def get(tx: Tx, args: Key) -> Json:
    """Show one setting."""
    return versioned(settings.one_setting(tx.settings, args.key))


@action(
    "config_set",
    OPERATOR,
    "config set KEY VALUE",
    "config set scheduler.stuck_threshold_minutes 45",
    fallbacks=("config KEY VALUE",),
)
def set_one(tx: Tx, args: Setting) -> Json:
    """Change one setting."""
    if args.if_version:
        args.unchanged(settings.one_setting(tx.settings, args.key), args.key)
    settings.change_setting(tx, args.key, args.value)
    return settings.one_setting(tx.settings, args.key)


@action("board_pause", OPERATOR, "pause", "pause", aliases=("scheduler pause", "system pause"))
def pause(tx: Tx, args: NoInput) -> Json:
    """Stop all dispatch, claims and wake jobs. Running tasks go on."""
    settings.save_settings(tx, {"paused": True}, {"key": "paused", "value": True})
    return {"paused": True}


@action("board_resume", OPERATOR, "resume", "resume", aliases=("unpause", "scheduler resume", "system resume"))
def resume(tx: Tx, args: NoInput) -> Json:
    """Start dispatch, claims and wake jobs again."""
    settings.save_settings(tx, {"paused": False}, {"key": "paused", "value": False})
    return {"paused": False}


def _entry(tx: Tx, agent_id: str) -> Json:
    entries = tx.settings.permissions
    effective = permissions.groups_of(agent_id, entries)
    return {
        "agent_id": agent_id,
        "groups": entries.get(agent_id),
        "effective": [group for group in permissions.GROUPS if group in effective],
        "version": version_of(entries, [agent_id]) if agent_id in entries else NEW,
    }


def _granted(tx: Tx, agent_id: str) -> list[str]:
    entries = tx.settings.permissions
    return list(entries.get(agent_id, entries.get(permissions.EVERY_AGENT, [])))


@action(
    "permission_query.list", "system", "permission list", "permission list", listed=False, columns="agent_id groups"
)
def list_entries(tx: Tx, args: Listing) -> Json:
    """List the permission entries."""
    return page_of(args, [_entry(tx, agent_id) for agent_id in sorted(tx.settings.permissions)])


@action("permission_query.get", "system", "permission get AGENT_ID", "permission get coder", listed=False)
def get_entry(tx: Tx, args: Someone) -> Json:
    """Show the groups that an agent has."""
    return _entry(tx, args.agent_id or tx.caller)


@action("permission_query.groups", "system", "permission groups", "permission groups", listed=False)
def list_groups(tx: Tx, args: Listing) -> Json:
    """List the groups with their tools, and the aliases with their groups."""
    from taskctl.tools.catalog import all_actions

    tools = {group: sorted({it.tool for it in all_actions() if it.group == group}) for group in permissions.GROUPS}
    rows = [{"name": name, "kind": "group", "covers": covered} for name, covered in tools.items()]
    rows += [{"name": name, "kind": "alias", "covers": list(covered)} for name, covered in permissions.ALIASES.items()]
    return page_of(args, rows)


@action("permission_manage.set", OPERATOR, "permission set AGENT_ID GROUPS", "permission set auditor read_all")
def set_entry(tx: Tx, args: Replacement) -> Json:
    """Replace an agent's entry."""
    require_version(args.if_version, _entry(tx, args.agent_id)["version"], f"The entry for {args.agent_id}")
    return _entry(tx, settings.change_permissions(tx, args.agent_id, args.groups))


@action(
    "permission_manage.grant",
    OPERATOR,
    "permission grant AGENT_ID GROUPS",
    "permission grant lead agents_admin",
    aliases=("permission add", "grant"),
)
def grant(tx: Tx, args: Entry) -> Json:
    """Add groups to those that an agent has."""
    return _entry(tx, settings.change_permissions(tx, args.agent_id, _granted(tx, args.agent_id) + args.groups))


@action(
    "permission_manage.revoke",
    OPERATOR,
    "permission revoke AGENT_ID GROUPS",
    "permission revoke bot tasks_write",
    aliases=("permission remove",),
)
def revoke(tx: Tx, args: Entry) -> Json:
    """Take groups from those that an agent has."""
    kept = permissions.expand(_granted(tx, args.agent_id)) - permissions.expand(args.groups)
    return _entry(tx, settings.change_permissions(tx, args.agent_id, sorted(kept)))


@action("permission_manage.reset", OPERATOR, "permission reset AGENT_ID", "permission reset auditor")
def reset(tx: Tx, args: Holder) -> Json:
    """Remove an agent's entry, so that the * entry holds for it."""
    if args.agent_id not in tx.settings.permissions:
        raise NotFound(f"{args.agent_id} has no entry of its own")
    return _entry(tx, settings.change_permissions(tx, args.agent_id, None))
