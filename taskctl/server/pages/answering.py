"""An escalation's page, whether a link or a login opened it: what it shows, and what its buttons do."""

from aiohttp import web

from taskctl.errors import Invalid, TaskctlError
from taskctl.escalation.respond import RETRIED_BY_RESOLVING
from taskctl.expiry import OPEN_STATUSES
from taskctl.formats.jsonio import Json
from taskctl.server.pages.rendering import Form, if_available, page
from taskctl.tools.session import Session

_LOG_LINES, _DIFF_LINES, _LINE_WIDTH = 30, 2000, 1000


def _buttons(escalation: Json) -> tuple[str, ...]:
    """All that can be done through its page."""
    trigger = escalation["trigger_condition"]
    if escalation["status"] not in OPEN_STATUSES:
        return ()
    if trigger == "permission_required":
        return ("answer",)
    if trigger == "review":
        return ("approve", "reject")
    if trigger == "contradiction":
        return ("acknowledge",)
    return ("retry", "acknowledge") if trigger in (*RETRIED_BY_RESOLVING, "agent_trouble") else ("close",)


def evidence(session: Session, task: Json) -> Json:
    """The end of the task's log, and its changes while they are under review."""
    log, part = "", {"more": True, "cursor": 0}
    while part["more"]:
        part = session.call("task_logs", {"task_id": task["id"], "after": part["cursor"], "tail": True})
        log += str(part["text"])
    changes = if_available(session, "task_diff", task_id=task["id"]) if task["status"] == "review" else None
    if changes:
        # Not `splitlines`, by which a form feed inside a line could pose as a line of the diff.
        lines = changes["diff"].removesuffix("\n").split("\n") if changes["diff"] else []
        shown = [line[:_LINE_WIDTH] for line in lines[:_DIFF_LINES]]
        changes |= {"lines": shown, "truncated": changes["truncated"] or shown != lines}
    return {"log": "\n".join(line[:_LINE_WIDTH] for line in log.splitlines()[-_LOG_LINES:]), "changes": changes}


def give_verdict(session: Session, task_id: int, form: Form) -> str:
    words = form.get("message", "").strip() or None
    if form.get("do") == "approve":
        # The approval is for the commit that the page showed.
        session.call("task_approve", {"task_id": task_id, "note": words, "commit": form.get("commit")})
        return "Approved"
    if not words:
        raise Invalid("Say what must change, so that its author can fix it")
    session.call("task_reject", {"task_id": task_id, "reason": words})
    return "Sent back to its author"


def escalation_page(session: Session, escalation_id: int, form: Form | None, logged_in: bool) -> web.Response:
    """With a form, it first does what the form says."""
    escalation = session.call("escalation_get", {"escalation_id": escalation_id})
    values: Json = {"board": session.call("board_info"), "logged_in": logged_in, "form": form or {}}
    status = 200
    if form is not None:
        try:
            return page("answered", outcome=_act(session, escalation, form), **values)
        except TaskctlError as error:
            values["fault"], status = error.message, error.http_status
    task = escalation["task_id"] and if_available(session, "task_query", action="get", id=escalation["task_id"])
    values |= evidence(session, task) if task else {}
    return page("escalation", status, escalation=escalation, buttons=_buttons(escalation), task=task, **values)


def _act(session: Session, escalation: Json, form: Form) -> str:
    pressed = "answer" if "option" in form else form.get("do")
    if pressed not in _buttons(escalation):
        raise Invalid("That cannot be done with this alert" if _buttons(escalation) else "It has already been closed")
    if pressed in ("approve", "reject"):
        return give_verdict(session, escalation["task_id"], form)
    words = form.get("message", "").strip()
    if "option" in form:
        offered = {str(position): option for position, option in enumerate(escalation["options"] or ())}
        if form["option"] not in offered:
            raise Invalid("That is not one of the answers offered")
        words = f"{offered[form['option']]}\n\n{words}".strip()
    if pressed == "answer" and not words:
        raise Invalid("The answer cannot be empty")
    response = "acknowledge" if pressed == "acknowledge" else "resolve"
    session.call("escalation_respond", {"escalation_id": escalation["id"], "response": response, "message": words})
    if (pressed, escalation["trigger_condition"]) == ("retry", "agent_trouble"):
        session.call("agent_resume", {"agent_id": escalation["from_agent"]})
    if pressed == "answer":
        return f"Your answer is on its way to {escalation['from_agent']}"
    return {"retry": "It will be tried again", "acknowledge": "You will not be reminded"}.get(str(pressed), "Closed")
