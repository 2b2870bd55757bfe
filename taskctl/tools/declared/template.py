"""Templates that create tasks on a schedule."""

from typing import Annotated

from taskctl.cron import saving
from taskctl.cron.expressions import Expression
from taskctl.cron.schedules import VARIABLES, TickTemplate
from taskctl.formats.inputs import Flags, Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.templates import only_variables
from taskctl.formats.values import AgentId, Id, JsonObject, Minutes, Name, Names, Priority, Title, Zone
from taskctl.formats.versions import Guarded, versioned
from taskctl.store.paging import Listing, page
from taskctl.store.tables.cron import task_templates
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.ownership import require_may_authorise_after_hours
from taskctl.tools.declaration import action

_Cron = Annotated[Expression, Flags("--cron --schedule")]
_Title = Annotated[Title, only_variables(*VARIABLES), Flags("--title")]


class TemplateRef(Input):
    id: Id = required("The template")


class TemplateFields(Input):
    name: Name = optional("What to call it")
    schedule_expr: _Cron = optional('Five cron fields, such as "0 9 * * mon-fri"')
    task_title_template: _Title = optional("The task's title; may use {{date}} and the like")
    schedule_tz: Annotated[Zone, Flags("--tz")] = optional("Its time zone; by default the board's")
    enabled: bool = optional("Whether it fires", True)
    run_once: Annotated[bool, Flags("--once")] = optional("Disable it after it fires", False)
    task_description_template: Annotated[TickTemplate | None, Flags("-d --description")] = optional(
        "The task's details"
    )
    task_priority: Annotated[Priority, Flags("-p --priority")] = optional("1 (urgent) to 4 (low)", 3)
    task_category: Annotated[Name, Flags("-c --category")] = optional("The task's category", "general")
    assigned_to_agent: AgentId | None = optional("Who does it; by default the dispatcher chooses")
    deadline_offset_minutes: Annotated[Minutes | None, Flags("--due-after")] = optional("Due this long after the tick")
    tags: Names = optional("The task's labels", [])
    after_hours_auth: bool = optional("The task may run outside working hours", False)
    metadata: JsonObject = optional("The task's free-form data", {})


class NewTemplate(TemplateFields):
    name: Name = required("What to call it")
    schedule_expr: _Cron = required('Five cron fields, such as "0 9 * * mon-fri"')
    task_title_template: _Title = required("The task's title; may use {{date}} and the like")


class TemplateChanges(Guarded, TemplateFields, TemplateRef):
    pass


def _template(tx: Tx, args: TemplateRef) -> Row:
    return tx.get(task_templates, args.id, "template")


@action(
    "task_template_manage.list",
    "cron_admin",
    "template list",
    "template list",
    writes=False,
    columns="id name enabled schedule_expr schedule_tz assigned_to_agent next_run_at",
)
def list_all(tx: Tx, args: Listing) -> Json:
    """List templates that create tasks on a schedule."""
    statement = task_templates.select().order_by(task_templates.c.id)
    return page(tx, args, statement, long=("task_description_template", "metadata"))


@action("task_template_manage.get", "cron_admin", "template get ID", "template get 1", writes=False)
def get(tx: Tx, args: TemplateRef) -> Json:
    """Show a template."""
    return versioned(_template(tx, args))


@action(
    "task_template_manage.create",
    "cron_admin",
    "template create NAME",
    'template create standup --cron "0 9 * * mon-fri" --title "Standup {{date}}" --assign coder',
    fallbacks=(
        "cron create NAME",
        "template|cron|task create TASK_TITLE_TEMPLATE name=$task_title_template",
        "template|cron create SCHEDULE_EXPR TASK_TITLE_TEMPLATE name=$task_title_template",
    ),
)
def create(tx: Tx, args: NewTemplate) -> Json:
    """Create a task on a schedule.

    Variables, all of the scheduled tick: date, time, datetime, day, day_short, month, year, week_number, timestamp.
    """
    if args.after_hours_auth:
        require_may_authorise_after_hours(tx)
    zone = args.schedule_tz or tx.settings.timezone
    return saving.create(tx, task_templates, args.model_dump() | {"schedule_tz": zone})


@action(
    "task_template_manage.update",
    "cron_admin",
    "template update ID",
    'template update 1 --cron "30 8 * * *"',
    "template update 1 --no-enabled",
    edits=True,
    aliases=("template enable|resume enabled=true", "template disable|pause enabled=false"),
    fallbacks=("cron update", "cron enable|resume enabled=true", "cron disable|pause enabled=false"),
)
def update(tx: Tx, args: TemplateChanges) -> Json:
    """Change a template."""
    template = args.unchanged(_template(tx, args), f"Template {args.id}")
    if args.after_hours_auth and not template["after_hours_auth"]:
        require_may_authorise_after_hours(tx)
    return saving.change(tx, task_templates, template, args.given("id"))


@action(
    "task_template_manage.delete", "cron_admin", "template delete ID", "template delete 1", fallbacks=("cron delete",)
)
def delete(tx: Tx, args: TemplateRef) -> Json:
    """Delete a template. Its tasks stay."""
    return saving.delete(tx, task_templates, _template(tx, args))
