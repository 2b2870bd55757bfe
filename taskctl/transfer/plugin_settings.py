"""Applies the plugin's settings to the board. What belongs to a host is explained, and never written."""

import re
import shlex
from typing import Any
from unicodedata import normalize
from urllib.parse import quote

from taskctl.admin.settings import all_settings, change_setting
from taskctl.agents.fields import Availability
from taskctl.agents.registry import save_agent
from taskctl.config import permissions
from taskctl.config.host import ServerConfig
from taskctl.config.settings import SchedulerSettings
from taskctl.errors import Invalid
from taskctl.formats.jsonio import Json, dumps
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.store.tables.agents import agents
from taskctl.store.transaction import Tx
from taskctl.transfer.openclaw_config import SETTINGS, OpenClawConfig, section
from taskctl.transfer.records import as_agent_id
from taskctl.transfer.report import Report

_PLUGIN_ZONE = "America/Toronto"
# The person's, where the plugin's settings leave them out.
_HOURS = {"working_hours_start": "08:00", "working_hours_end": "17:00", "working_days": "mon-fri"}
_PERSON_KEYS = {f"human_escalation_{key}": key for key in ("channel", "account", "target")}
_PERSON_KEYS |= {f"human_{key}": key for key in _HOURS}
_LATER_ALIASES = {
    "task_readonly": ["read_all"],
    "supervisor": [group for group in permissions.GROUPS if group != "cron_admin"],
}


def apply_config(tx: Tx, config: OpenClawConfig, report: Report) -> None:
    report.imported["settings"] = 0
    if config.settings is None:
        report.skipped("The file has no settings for the plugin", "plugins.entries.task-system")
    else:
        _apply_settings(tx, config.settings, report)
        report.afterwards += _host_advice(tx, config.settings)
    for name, display_name in config.agents.items():
        agent_id = as_agent_id(name)
        if agent_id != name or name.lower() in (HUMAN, SYSTEM):
            report.skipped("taskctl cannot take this as an agent's id", name)
        elif tx.find(agents, name):
            report.already_here["agents"] += 1
        else:
            agent = Availability.parse({"agent_id": name, "display_name": display_name or None})
            save_agent(tx, name, {"display_name": agent.display_name})
            report.imported["agents"] += 1


def _apply_settings(tx: Tx, settings: Json, report: Report) -> None:
    wanted = {"timezone": settings.get("timezone") or _PLUGIN_ZONE}
    if not settings.get("timezone"):
        report.changed(f"No time zone is set, so the board takes the plugin's default, {_PLUGIN_ZONE}", "timezone")
    for block in ("scheduler", "dispatcher"):
        for key, value in section(settings, block).items():
            if (name := re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()) not in SchedulerSettings.model_fields:
                report.skipped("taskctl has no such setting", f"{block}.{key}")
            elif value is not None:
                wanted[f"scheduler.{name}"] = value
    person = _person(settings)
    for key in sorted(section(settings, "escalation").keys() - _PERSON_KEYS):
        report.skipped("taskctl has no such setting", f"escalation.{key}")
    wanted |= _quiet_hours(person, report) if person else {}
    granted = section(settings, "agentPermissions")
    for agent_id, groups in granted.items():
        if agent_id.lower() == HUMAN:
            report.skipped(f"{HUMAN} is the operator, who may do everything", f"agentPermissions.{agent_id}")
        else:
            wanted[f"permissions.{agent_id}"] = _groups(agent_id, groups, report)
    for key in settings:
        if key not in SETTINGS:
            report.skipped("taskctl has no such setting", key)
    for key, value in wanted.items():
        _set(tx, key, value, report)
    if granted and permissions.EVERY_AGENT not in granted and (rest := tx.settings.permissions.get("*")):
        report.afterwards.append(
            f"The plugin gave no tools to agents without an entry. Here they have {', '.join(rest)}. "
            "To change that: taskctl permission set '*' GROUPS"
        )


def _filled(block: Json) -> Json:
    """The plugin's forms save what was typed, and an empty field as empty text."""
    tidied = {key: normalize("NFKC", it).strip() if isinstance(it, str) else it for key, it in block.items()}
    return {key: value for key, value in tidied.items() if value not in (None, "")}


def _person(settings: Json) -> Json:
    block = _filled(section(settings, "escalation"))
    return {ours: block[key] for key, ours in _PERSON_KEYS.items() if key in block}


def _quiet_hours(person: Json, report: Report) -> Json:
    """The hours outside the person's."""
    try:
        hours = Availability.parse({"agent_id": HUMAN} | {key: person.get(key, usual) for key, usual in _HOURS.items()})
    except Invalid as error:
        raise Invalid(f"escalation.human_{error.message}") from None
    if len(hours.working_days or ()) < 7:
        reason = "Quiet hours are the same every day, so alerts also come in the daytime on the person's days off"
        report.skipped(reason, "escalation.human_working_days")
    start, end = hours.working_hours_start, hours.working_hours_end
    if start == end or (start, end) == ("00:00", "23:59"):
        return {}
    report.changed(f"Outside the person's hours, {start} to {end}, only urgent alerts are sent", "quiet_hours")
    return {"quiet_hours": f"{end}-{start}"}


def _set(tx: Tx, key: str, value: Any, report: Report) -> None:
    if any(setting["key"] == key and setting["value"] == value for setting in all_settings(tx.settings)):
        report.already_here["settings"] += 1
        return
    change_setting(tx, key, value)
    report.imported["settings"] += 1


def _groups(agent_id: str, names: Any, report: Report) -> list[str]:
    where = f"agentPermissions.{agent_id}"
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise Invalid(f"{where} should be a list of groups")
    groups = []
    for name in names:
        if name in _LATER_ALIASES:
            report.changed(f"The alias {name} was written out as what it stands for", where)
            groups += _LATER_ALIASES[name]
        elif name in permissions.ALIASES or name in permissions.GROUPS:
            groups.append(name)
        else:
            report.skipped("taskctl has no such permission group", f"{where}: {name}")
    return list(dict.fromkeys(groups))


def _host_advice(tx: Tx, settings: Json) -> list[str]:
    """Holds no password and no token."""
    advice, config_file, usual = [], tx.board.config.path, ServerConfig()
    if database := _filled(section(settings, "database")):
        user, name = (quote(str(database.get(key, key.upper())), safe="") for key in ("user", "database"))
        host = str(database.get("host", "localhost"))
        host = f"[{host}]" if ":" in host else quote(host, safe="")
        url = f"postgresql://{user}@{host}:{database.get('port', 5432)}/{name}"
        advice.append(
            f"To bring the plugin's data over, put its password in PGPASSWORD and run: taskctl import plugin "
            f"{shlex.quote(url)}"
        )
        advice.append(
            f"To keep the board on that server too, create an empty database and set [database] url in {config_file}. "
            "Then run both imports there. taskctl cannot share the plugin's database."
        )
    person = _person(settings)
    if "target" in person:
        chat = {key: str(person[key]) for key in ("channel", "account", "target") if key in person}
        lines = (f"{key} = {dumps(value).decode()}" for key, value in ({"kind": "openclaw"} | chat).items())
        advice.append(
            f"So that alerts reach you as they did, add this to {config_file}, then run `taskctl transport test human`:"
            "\n\n[transports.human]\n" + "\n".join(lines)
        )
    elif person.keys() & {"channel", "account"}:
        advice.append(f"The plugin names no chat to send to. For alerts, add [transports.human] to {config_file}.")
    server = _filled(section(settings, "webUI"))
    if str(port := server.get("port", usual.port)) != str(usual.port):
        advice.append(f"To keep the port, set port = {port} under [server] in {config_file}.")
    if server.get("host", usual.host) not in (usual.host, "localhost"):
        advice.append(
            f"The plugin listened on {server['host']}; `taskctl serve` listens on {tx.board.config.file.server.host}. "
            f"To let other hosts in, set host = {dumps(server['host']).decode()} under [server] in {config_file}."
        )
    if server.get("authToken"):
        advice.append("The authToken is not carried over. Make a token with: taskctl token create human")
    return advice
