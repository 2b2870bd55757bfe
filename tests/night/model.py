"""A model that follows a script, behind Anthropic's and OpenAI's streaming APIs. It counts the tokens it serves."""

import itertools
import json
import select
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Turn:
    """What the model has been asked. `results` are those of the tools that it has called since the last prompt."""

    api: str
    prompts: list[str]
    results: list[str]
    request: dict


@dataclass
class Shell:
    command: str


@dataclass
class Call:
    """One of the program's own tools or, with `server`, one of an MCP server."""

    tool: str
    arguments: dict
    server: str | None = None


@dataclass
class Slow:
    """A reply that takes half a minute. It is not served to a program that has hung up by then."""

    reply: object


@dataclass
class Refusal:
    """limit, login, billing, overload or throttle."""

    kind: str
    resets_at: int = 0


_STATUS = {"limit": 429, "throttle": 429, "login": 401, "overload": 529, "billing": 400}
_ANTHROPIC_ERRORS = {
    "limit": ("rate_limit_error", "This request would exceed your account's rate limit."),
    "throttle": ("rate_limit_error", "Too many requests."),
    "login": ("authentication_error", "invalid x-api-key"),
    "overload": ("overloaded_error", "Overloaded"),
    "billing": ("invalid_request_error", "Your credit balance is too low to access the Anthropic API."),
}
_OPENAI_ERRORS = {
    "limit": (429, "usage_limit_reached"),
    "throttle": (429, "rate_limit_exceeded"),
    "login": (401, "invalid_api_key"),
    "overload": (503, "server_is_overloaded"),
    "billing": (429, "insufficient_quota"),
}


class Model(ThreadingHTTPServer):
    """`script` takes a `Turn`, and returns text, a `Shell`, a `Call`, a `Slow` or a `Refusal`."""

    daemon_threads = True

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns = []
        self.served = Counter()
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def count_reply(self):
        """Each reply's figures differ, so that one counted twice or left out shows in the sum."""
        with self._lock:
            number = next(self._numbers)
            usage = {
                "input_tokens": 1000 + number,
                "cached_tokens": 5000 + 3 * number,
                "output_tokens": 100 + 7 * number,
            }
            self.served.update(usage)
        return number, usage


class _Handler(BaseHTTPRequestHandler):
    """It is the programs' proxy too. It has no CONNECT, so they reach nothing else."""

    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with suppress(ConnectionError):
            match self.path.partition("?")[0]:
                case "/v1/messages":
                    self._answer(_anthropic_turn(request), _anthropic_refusal, _anthropic_events)
                case "/v1/responses":
                    self._answer(_openai_turn(request), _openai_refusal, _openai_events)
                case "/v1/messages/count_tokens":
                    self._send(200, {}, json.dumps({"input_tokens": 1000}))
                case _:
                    self._send(404, {}, "{}")

    def _answer(self, turn, refusal, events):
        self.server.turns.append(turn)
        reply = self.server.script(turn)
        if isinstance(reply, Slow):
            if select.select([self.connection], [], [], 30)[0]:
                return None
            reply = reply.reply
        if isinstance(reply, Refusal):
            status, headers, body = refusal(reply)
            return self._send(status, headers, json.dumps(body))
        stream = events(turn.request, reply, *self.server.count_reply())
        body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in stream)
        return self._send(200, {"Content-Type": "text/event-stream"}, body)

    def _send(self, status, headers, body):
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())


def _text(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _anthropic_turn(request):
    turn = Turn("anthropic", [], [], request)
    for message in request["messages"]:
        if message["role"] != "user":
            continue
        content = message["content"]
        for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if part["type"] == "tool_result":
                turn.results.append(_text(part["content"]))
            elif not part["text"].startswith("<system-reminder>"):
                turn.prompts.append(part["text"])
                turn.results = []
    return turn


def _anthropic_refusal(refusal):
    kind, message = _ANTHROPIC_ERRORS[refusal.kind]
    headers = {}
    if refusal.kind == "limit":
        limit = {"status": "rejected", "reset": refusal.resets_at, "representative-claim": "five_hour"}
        headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    return _STATUS[refusal.kind], headers, {"type": "error", "error": {"type": kind, "message": message}}


def _anthropic_events(request, reply, number, usage):
    if isinstance(reply, Shell):
        reply = Call("Bash", {"command": reply.command})
    if isinstance(reply, Call):
        name = f"mcp__{reply.server}__{reply.tool}" if reply.server else reply.tool
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}, "tool_use"
    else:
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}, "end_turn"
    at_first = {"input_tokens": usage["input_tokens"] - 300, "cache_creation_input_tokens": 300}
    at_first |= {"cache_read_input_tokens": usage["cached_tokens"], "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request["model"], "content": []}
    return [
        {"type": "message_start", "message": message | {"stop_reason": None, "usage": at_first}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": usage["output_tokens"]}},
        {"type": "message_stop"},
    ]


def _openai_turn(request):
    turn = Turn("openai", [], [], request)
    for item in request["input"]:
        if item.get("type") == "function_call_output":
            turn.results.append(_text(item["output"]))
        elif item.get("role") == "user" and not _text(item["content"]).startswith("<"):
            turn.prompts.append(_text(item["content"]))
            turn.results = []
    return turn


def _openai_refusal(refusal):
    status, kind = _OPENAI_ERRORS[refusal.kind]
    error = {"type": kind, "code": kind, "message": kind.replace("_", " "), "resets_at": refusal.resets_at}
    return status, {}, {"error": error}


def _openai_events(request, reply, number, usage):
    if isinstance(reply, Shell):
        reply = Call("exec_command", {"cmd": reply.command, "yield_time_ms": 30_000})
    if isinstance(reply, Call):
        item = {"type": "function_call", "call_id": f"call_{number}", "name": reply.tool}
        item |= {"arguments": json.dumps(reply.arguments)} | (
            {"namespace": f"mcp__{reply.server}"} if reply.server else {}
        )
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
    read = usage["input_tokens"] + usage["cached_tokens"]
    counts = {"input_tokens": read, "input_tokens_details": {"cached_tokens": usage["cached_tokens"]}}
    counts |= {"output_tokens": usage["output_tokens"], "total_tokens": read + usage["output_tokens"]}
    response = {"id": f"resp_{number}", "model": request["model"], "created_at": int(time.time())}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item | {"id": f"item_{number}"}},
        {"type": "response.completed", "response": response | {"usage": counts}},
    ]
