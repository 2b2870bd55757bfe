"""Each tool's JSON Schema, merged from the input models of its actions."""

from typing import Any

from taskctl.formats.jsonio import Json
from taskctl.tools.declaration import Action


def tool_description(actions: dict[str | None, Action]) -> str:
    return " ".join(f"{name}: {action.summary}" if name else action.summary for name, action in actions.items())


def input_schema(actions: dict[str | None, Action]) -> Json:
    """One flat object, as model APIs require. A parameter is required only if every action needs it."""
    properties: Json = {} if None in actions else {"action": {"type": "string", "enum": list(actions)}}
    schemas = [action.model.model_json_schema() for action in actions.values()]
    for action, schema in zip(actions.values(), schemas, strict=True):
        for name, described in schema["properties"].items():
            properties.setdefault(name, _compact(described, schema.get("$defs", {}), keep_null=action.edits))
    needed = [name for name in properties if all(name in schema.get("required", ()) for schema in schemas)]
    needed = needed if None in actions else ["action", *needed]
    return {"type": "object", "properties": properties, "required": needed, "additionalProperties": False}


def _compact(schema: Json, definitions: Json, keep_null: bool) -> Json:
    """Without references, titles and empty defaults: every byte of a tool list is paid for in tokens."""
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        nullable = keep_null and isinstance(options[0].get("type"), str) and "enum" not in options[0]
        schema = options[0] | {key: value for key, value in schema.items() if key != "anyOf"}
        schema |= {"type": [schema["type"], "null"]} if nullable else {}
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    compact: dict[str, Any] = {key: value for key, value in schema.items() if key not in ("title", "$ref")}
    if keep_null or not compact.get("default"):
        compact.pop("default", None)
    if "items" in compact:
        compact["items"] = _compact(compact["items"], definitions, False)
    if "properties" in compact:
        compact["properties"] = {key: _compact(one, definitions, False) for key, one in compact["properties"].items()}
    return compact
