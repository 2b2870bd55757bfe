"""The API's OpenAPI document, from the tool declarations."""

from functools import cache

from taskctl import __version__
from taskctl.admin.tokens import TOKEN_TOOL
from taskctl.formats.jsonio import Json
from taskctl.tools.catalog import all_tools
from taskctl.tools.declaration import Action
from taskctl.tools.schemas import input_schema, tool_description

_ERROR_CODES = ["internal", "invalid", "not_found", "forbidden", "conflict", "empty", "unavailable"]
_ERROR_FIELDS = {
    "code": {"type": "string", "enum": _ERROR_CODES},
    "message": {"type": "string"},
    "hint": {"type": ["string", "null"]},
    "fields": {"type": "object", "additionalProperties": {"type": "string"}},
}
_ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {"error": {"type": "object", "required": ["code", "message"], "properties": _ERROR_FIELDS}},
}


@cache
def served_tools() -> dict[str, dict[str | None, Action]]:
    return {tool: actions for tool, actions in all_tools().items() if tool != TOKEN_TOOL}


@cache
def document() -> Json:
    cursor = {"schema": {"type": "integer", "minimum": 0}, "description": "Start after the event with this id"}
    events = _operation("events", "Follow changes as server-sent events", "text/event-stream", "string")
    events["parameters"] = [
        {"name": "Last-Event-ID", "in": "header"} | cursor,
        {"name": "since", "in": "query"} | cursor,
    ]
    hook = _operation("receive_webhook", "Take an event, signed as its source's scheme requires") | {
        "security": [],
        "parameters": [{"name": "slug", "in": "path", "required": True, "schema": {"type": "string"}}],
        "requestBody": {"content": {"application/json": {}, "application/x-www-form-urlencoded": {}}},
    }
    paths = {f"/api/tools/{tool}": {"post": _tool(tool, actions)} for tool, actions in served_tools().items()} | {
        "/api/events": {"get": events},
        "/webhooks/{slug}": {"post": hook},
        "/healthz": {"get": _operation("health", "Whether the board answers") | {"security": []}},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "taskctl", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Error": {"description": "A failure", "content": {"application/json": {"schema": _ERROR}}}},
        },
    }


def _tool(tool: str, actions: dict[str | None, Action]) -> Json:
    return _operation(tool, tool_description(actions)) | {
        "tags": list(dict.fromkeys(action.group for action in actions.values())),
        "requestBody": {"content": {"application/json": {"schema": input_schema(actions)}}},
    }


def _operation(name: str, summary: str, media_type: str = "application/json", result: str = "object") -> Json:
    done = {"description": "Done", "content": {media_type: {"schema": {"type": result}}}}
    return {
        "operationId": name,
        "summary": summary,
        "responses": {"200": done, "default": {"$ref": "#/components/responses/Error"}},
    }
