"""The pages behind the dashboard's login. Each call is made as the visitor, with the visitor's permissions."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from aiohttp import web

from taskctl.errors import Invalid, TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.scheduler import report_text
from taskctl.server.pages.answering import escalation_page, evidence, give_verdict
from taskctl.server.pages.rendering import Form, if_available, page, read_form, see_other
from taskctl.tools.session import Session

_NEW_TASK_FIELDS = ("title", "description", "priority", "assigned_to_agent", "project", "idempotency_key")


@dataclass(frozen=True)
class _Visit:
    session: Session
    request: web.Request
    # None unless something was submitted.
    form: Form | None

    def call(self, tool: str, **arguments: Any) -> Json:
        return self.session.call(tool, arguments)

    def page(self, template: str, error: TaskctlError | None = None, **values: Any) -> web.Response:
        values |= {"board": self.call("board_info"), "logged_in": True, "form": self.form or {}}
        return page(template, error.http_status if error else 200, fault=error and error.message, **values)

    def agent_ids(self) -> list[str]:
        listed = if_available(self.session, "agent_query", action="list", all=True, fields=["agent_id"])
        return [agent["agent_id"] for agent in listed["items"]] if listed else []


def board_routes(session_of: Callable[[web.Request], Session]) -> list[web.RouteDef]:
    def route(method: Callable[..., web.RouteDef], path: str, view: Callable[[_Visit], web.Response]) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            try:
                form = await read_form(request) if request.method == "POST" else None
                return await asyncio.to_thread(view, _Visit(session_of(request), request, form))
            except TaskctlError as error:
                return page("fault", error.http_status, fault=error.message, logged_in=True)

        return method(path, handle)

    with_forms = {"/new": _new_task, "/tasks/{id}": _task, "/escalations/{id}": _escalation}
    routes = [route(method, path, view) for path, view in with_forms.items() for method in (web.get, web.post)]
    return [*routes, route(web.get, "/home", _home), route(web.get, "/report", _report)]


def _home(visit: _Visit) -> web.Response:
    return visit.page("home", report=visit.call("report"))


def _report(visit: _Visit) -> web.Response:
    since = visit.request.query.get("since", "24h")
    report = visit.call("report", since=since, project=visit.request.query.get("project"))
    return visit.page("report", report=report, since=since, words=report_text)


def _escalation(visit: _Visit) -> web.Response:
    escalation_id = visit.call("escalation_get", escalation_id=visit.request.match_info["id"])["id"]
    return escalation_page(visit.session, escalation_id, visit.form, True)


def _new_task(visit: _Visit) -> web.Response:
    error = None
    if visit.form is not None:
        try:
            task = visit.call("task_create", **{name: visit.form.get(name) for name in _NEW_TASK_FIELDS})
            return see_other(f"tasks/{task['id']}")
        except TaskctlError as refusal:
            error = refusal
    # With the key, a form that is sent twice makes one task.
    projects = sorted(visit.session.board.config.file.projects)
    return visit.page("new_task", error, agents=visit.agent_ids(), projects=projects, key=f"page:{uuid4()}")


def _task(visit: _Visit) -> web.Response:
    task, error = visit.call("task_query", action="get", id=visit.request.match_info["id"]), None
    if visit.form is not None:
        try:
            _change_task(visit, task["id"], visit.form)
            return see_other(str(task["id"]))
        except TaskctlError as refusal:
            error = refusal
    why = visit.call("task_query", action="why", id=task["id"])
    return visit.page("task", error, task=task, why=why, agents=visit.agent_ids(), **evidence(visit.session, task))


def _change_task(visit: _Visit, task_id: int, form: Form) -> None:
    match form.get("do"):
        case "approve" | "reject":
            give_verdict(visit.session, task_id, form)
        case "comment":
            visit.call("task_comment", task_id=task_id, content=form.get("content", ""))
        case "assign":
            visit.call("task_assign", task_id=task_id, assigned_to_agent=form.get("agent"))
        case "todo" | "done" | "cancelled" as status:
            visit.call("task_status", task_id=task_id, status=status)
        case _:
            raise Invalid("That cannot be done with a task")
