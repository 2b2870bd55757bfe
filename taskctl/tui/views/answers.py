"""What a person can do about an escalation, wherever it is listed."""

from functools import partial

from rich.text import Text

from taskctl.formats.inputs import Clock
from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.tui import formatting as fmt
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask, confirm
from taskctl.tui.dialogs.picker import AnswerPicker
from taskctl.tui.views.agents import resume
from taskctl.tui.views.base import View
from taskctl.tui.views.work_actions import work_commands

_RESPOND = "escalation_respond"


def subject_of(clock: Clock, escalation: Json) -> Text:
    if escalation["task_id"]:
        return Text.assemble((f"#{escalation['task_id']} ", fmt.MUTED), fmt.line(escalation["task_title"]))
    return fmt.line(escalation["reason"])


def answers(view: View, escalation: Json | None) -> list[Command]:
    if escalation is None or escalation["status"] not in ("pending", "acknowledged"):
        return []
    task_id, trigger = escalation["task_id"], escalation["trigger_condition"]
    acknowledge = Command("a", "Acknowledge", partial(_respond, view, escalation, "acknowledge"), _RESPOND)
    if trigger == "review" and task_id:
        return [*work_commands(view, task_id, in_review=True, has_diff=True, has_run=True), acknowledge]
    if trigger == "contradiction":
        compare = partial(view.go_to, "Escalations", "Contradictions", {"escalation_id": escalation["id"]})
        main = Command("c", "Compare", compare, "contradiction_query.list")
    elif trigger == "budget":
        main = Command("b", "Budgets", partial(view.go_to, "Logs", "Budgets"), "budget_list")
    elif trigger == "agent_trouble":
        main = Command("r", "Resume", partial(resume, view, escalation["from_agent"]), "agent_resume")
    else:
        label = "Answer" if trigger == "permission_required" else "Resolve"
        main = Command("r", label, partial(_resolve, view, escalation), _RESPOND)
    found = [main, acknowledge]
    if task_id or trigger == "agent_timeout":
        found.append(Command("o", "Take over", partial(_take_over, view, escalation), _RESPOND))
    if task_id:
        found += work_commands(view, task_id, in_review=False, has_diff=False, has_run=False)
    return found


def _about(view: View, escalation: Json) -> str:
    return one_line(subject_of(view.api, escalation).plain, 50)


async def _respond(view: View, escalation: Json, response: str, message: str | None = None) -> None:
    result = await view.api.call(_RESPOND, escalation_id=escalation["id"], response=response, message=message)
    _report(view, escalation, response, result)


def _report(view: View, escalation: Json, response: str, result: Json) -> None:
    verb = "Took over" if response == "take_over" else result["status"].capitalize()
    if response == "take_over" and result["status"] != "resolved":
        result["warning"] = "The contradiction is still open, and its alert stays in the inbox. Press c to settle it."
    view.say(f"{verb} {_about(view, escalation)}", result, moves_on=True)


async def _resolve(view: View, escalation: Json) -> None:
    about, question = _about(view, escalation), escalation["reason"]
    if options := escalation["options"]:
        if chosen := await ask(AnswerPicker(f"Answer {about}", question, options)):
            await _respond(view, escalation, "resolve", chosen)
        return
    is_question = escalation["trigger_condition"] == "permission_required"
    plan: Json = {"ask": "message", "intro": question, "require": "message" * is_question}
    plan["fixed"] = {"escalation_id": escalation["id"], "response": "resolve"}
    if result := await view.form(f"{'Answer' if is_question else 'Resolve'} {about}", _RESPOND, **plan):
        _report(view, escalation, "resolve", result)


async def _take_over(view: View, escalation: Json) -> None:
    if await confirm(f"Take over {_about(view, escalation)}? The work leaves its agent and becomes yours."):
        await _respond(view, escalation, "take_over")
