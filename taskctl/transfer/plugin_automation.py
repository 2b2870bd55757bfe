"""Imports the plugin's webhooks and scheduled task templates."""

import re
from datetime import timedelta
from functools import partial

import sqlalchemy as sa

from taskctl.cron.expressions import Expression
from taskctl.cron.schedules import TickTemplate, next_run
from taskctl.formats.inputs import Input, optional
from taskctl.formats.text import count
from taskctl.formats.values import Minutes, Name, Names, Priority, Zone
from taskctl.store.tables.cron import task_templates
from taskctl.store.tables.tasks import tasks
from taskctl.store.tables.webhooks import (
    BODY_IS_HANDLED,
    webhook_log,
    webhook_outcomes,
    webhook_sources,
    webhook_templates,
)
from taskctl.store.transaction import Row
from taskctl.transfer.plugin_copier import Copier
from taskctl.transfer.plugin_templates import headers_of
from taskctl.webhooks.schemes import UNSIGNED
from taskctl.webhooks.sources import SourceFields
from taskctl.webhooks.templates import TemplateFields


class _Schedulable(Input):
    """The fields on which firing depends."""

    schedule_expr: Expression = optional("Five cron fields")
    schedule_tz: Zone = optional("Their zone")
    task_title_template: TickTemplate = optional("The title")
    task_description_template: TickTemplate = optional("The description")
    task_priority: Priority = optional("The priority")
    task_category: Name = optional("The category")
    deadline_offset_minutes: Minutes = optional("The time allowed")
    tags: Names = optional("The labels")


def copy_webhooks(copier: Copier) -> None:
    sources = copier.copy("webhook_sources", webhook_sources, partial(_source, copier), ("slug",))
    template = partial(_webhook_template, copier, sources)
    templates = copier.copy("webhook_templates", webhook_templates, template, ("name", "created_at"))
    merging = sum(bool(row.get("external_ref_id_expr")) for _, row in copier.data.rows("webhook_templates"))
    if merging and copier.report.imported["webhook_templates"]:
        copier.report.afterwards.append(
            f"With {count(merging, 'webhook template')}, a further event about an open task's external reference "
            "becomes a comment on it. The plugin made another task."
        )
    by_id = {source["id"]: source for source in copier.tx.rows(webhook_sources.select())}
    for where, theirs in copier.data.rows("webhook_sources"):
        if by_id[sources[theirs["id"]]]["created_at"] != theirs["created_at"]:
            reason = "A source here has the same slug. It keeps its own secret, and gains the templates and events"
            copier.report.skipped(reason, f"{where}: {theirs['slug']}")
    event = partial(_event, copier, {theirs: by_id[ours] for theirs, ours in sources.items()}, templates)
    last_before = copier.tx.value(sa.func.max(webhook_log.c.id)) or 0
    copier.copy("webhook_log", webhook_log, event, ("created_at",))
    _record_outcomes(copier, last_before)
    days = copier.tx.settings.scheduler.cleanup_days
    old = webhook_log.c.id > last_before, webhook_log.c.created_at < copier.tx.now - timedelta(days=days)
    if pruned := copier.tx.value(sa.select(sa.func.count()).where(sa.text(BODY_IS_HANDLED), *old)):
        copier.report.afterwards.append(
            f"The scheduler will prune the payload of {count(pruned, 'handled webhook event')} over {days} days old. "
            "To keep them, first raise the setting scheduler.cleanup_days."
        )


def copy_task_templates(copier: Copier) -> None:
    copier.copy("task_templates", task_templates, partial(_task_template, copier), ("name", "created_at"))
    if number := copier.report.imported["task_templates"]:
        copier.report.afterwards.append(
            f"Of {count(number, 'task template')}, those that are enabled fire here from their next tick. "
            "Stop the plugin first, or both will make the task. Unlike the plugin, taskctl skips a tick while the "
            "same task waits unstarted; to have every tick: taskctl template update ID --overlap allow"
        )


def _without_blanks(row: Row) -> Row:
    """The plugin's forms save an empty field as empty text."""
    return {
        name: value for name, value in row.items() if value != "" or name in ("name", "slug", "task_title_template")
    }


def _source(copier: Copier, where: str, row: Row) -> Row:
    row = _without_blanks(row)
    # They are often credentials, and the metadata is no secret.
    if row.pop("forward_headers", None):
        copier.report.skipped("taskctl forwards with no extra headers, so forward_headers was left out", where)
    if "forward_url" in copier.checked(SourceFields, row)[1]:
        del row["forward_url"]
        copier.report.skipped("The forward_url holds a password or is not an HTTP URL, and was left out", where)
    if "secret" not in row and row["enabled"]:
        copier.report.afterwards.append(f"The webhook source {row['slug']} has no secret: anyone may post to it.")
    as_sent = {"secret": row.get("secret"), "scheme": "hmac" if "secret" in row else UNSIGNED}
    return copier.disabled_if_refused(SourceFields, where, row) | as_sent


def _webhook_template(copier: Copier, sources: dict[int, int], where: str, row: Row) -> Row:
    source_id = sources[row.pop("source_id")]
    return copier.disabled_if_refused(TemplateFields, where, _without_blanks(row)) | {"source_id": source_id}


def _event(copier: Copier, sources: dict[int, Row], templates: dict[int, int], where: str, row: Row) -> Row:
    source = sources[row["source_id"]]
    if row["processing_status"] == "received":
        # The scheduler would take it for one of its own, and make tasks of it.
        row |= {"processing_status": "error", "error_message": "The plugin never finished processing it"}
        copier.report.changed("An event that was never processed is now an error, which can be replayed", where)
    row.pop("plugin_now", None)
    return row | {
        "source_id": source["id"],
        "matched_template_id": templates.get(row.get("matched_template_id", 0)),
        "created_task_id": copier.task_id(row.get("created_task_id")),
        "headers": headers_of(source, row),
        "body": row["body"].encode(),
    }


def _record_outcomes(copier: Copier, after_event: int) -> None:
    """So that a replay repeats no task, and a later event about an open one becomes a comment on it."""
    log = webhook_log.c
    made = sa.select(log.id, log.matched_template_id, tasks.c.id, sa.literal("created"), tasks.c.external_ref_id)
    made = made.join_from(webhook_log, tasks, tasks.c.id == log.created_task_id)
    made = made.where(log.id > after_event, log.matched_template_id.is_not(None))
    columns = ["event_id", "template_id", "task_id", "action", "external_ref"]
    copier.tx.execute(webhook_outcomes.insert().from_select(columns, made))


def _task_template(copier: Copier, where: str, row: Row) -> Row:
    template = copier.disabled_if_refused(_Schedulable, where, _without_blanks(row))
    if template["enabled"] and _means_other_days(row["schedule_expr"]):
        template["enabled"] = False
        reason = "Imported disabled, because standard cron would fire it on other days. See: taskctl cron preview EXPR"
        copier.report.changed(reason, f"{where}: {row['schedule_expr']}")
    return template | {"next_run_at": next_run(copier.tx, template)}


def _means_other_days(expression: str) -> bool:
    """The plugin wants both day fields to match, and counts the steps of days and months from 0."""
    if len(fields := expression.split()) != 5:
        return False
    _, _, day, month, weekday = fields
    return bool(re.search(r"\*/(?!1\b)", f"{day} {month}")) or not (day.startswith("*") or weekday.startswith("*"))
