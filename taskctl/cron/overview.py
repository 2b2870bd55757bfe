"""All that is scheduled, in one list."""

from taskctl.cron.schedules import schedule_of, schedule_text
from taskctl.store.paging import equal_to
from taskctl.store.tables.cron import task_templates
from taskctl.store.transaction import Row, Tx


def templates_for(tx: Tx, agent_id: str | None) -> list[Row]:
    return tx.rows(task_templates.select().where(*equal_to(task_templates, assigned_to_agent=agent_id)))


def soonest_first(templates: list[Row], jobs: list[Row]) -> list[Row]:
    lines = [_line("template", template, template["assigned_to_agent"]) for template in templates]
    lines += [_line("job", job, job["agentId"]) for job in jobs]
    return sorted(lines, key=lambda line: (line["next_run_at"] is None, line["next_run_at"], line["name"]))


def _line(kind: str, row: Row, agent_id: str | None) -> Row:
    return {
        "kind": kind,
        "id": row["id"],
        "name": row["name"],
        "enabled": row["enabled"],
        "schedule": schedule_text(schedule_of(row)),
        "agent_id": agent_id,
        "next_run_at": row["next_run_at"],
        "last_run_at": row["last_run_at"],
        "source": row.get("source", "taskctl"),
    }
