"""Templates that create tasks on a schedule."""

from taskctl.cron import saving, templates
from taskctl.cron.templates import NewTemplate, TemplateFields, shown
from taskctl.formats.inputs import Input, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import Id
from taskctl.formats.versions import Guarded, versioned
from taskctl.store.paging import Listing, page_of
from taskctl.store.tables.cron import task_templates
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.projects import with_warnings
from taskctl.tools.declaration import action


class TemplateRef(Input):
    id: Id = required("The template")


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
    found = tx.rows(task_templates.select().order_by(task_templates.c.id))
    return page_of(args, list(map(shown, found)), long=("task_description_template", "metadata"))


@action("task_template_manage.get", "cron_admin", "template get ID", "template get 1", writes=False)
def get(tx: Tx, args: TemplateRef) -> Json:
    """Show a template."""
    return versioned(shown(_template(tx, args)))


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
    return with_warnings(tx, templates.create(tx, args), [args.given()])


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
    template = _template(tx, args)
    args.unchanged(shown(template), f"Template {args.id}")
    return with_warnings(tx, templates.update(tx, template, args.given("id")), [args.given()])


@action(
    "task_template_manage.delete", "cron_admin", "template delete ID", "template delete 1", fallbacks=("cron delete",)
)
def delete(tx: Tx, args: TemplateRef) -> Json:
    """Delete a template. Its tasks stay."""
    return saving.delete(tx, task_templates, _template(tx, args))
