"""Claude Code: `claude -p --output-format stream-json`."""

import json
import os
from collections import Counter
from pathlib import Path

from taskctl.formats.jsonio import Json
from taskctl.onboarding.guide import mcp_server_name
from taskctl.worker.runner import Runner, Start, call_step, result_step, text_of
from taskctl.worker.troubles import Trouble, trouble_in

# Not `work`, `setup` and the like, through which any other command could be run.
_BOARD_COMMANDS = ("task", "escalation", "handoff", "output", "contradiction", "dep", "worklog", "agent inbox", "prime")
_TROUBLES = {"rate_limit": "limit", "authentication_failed": "login", "billing_error": "billing"}
_TROUBLES |= dict.fromkeys(("server_error", "overloaded"), "outage")
_REPLY_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
_MODEL_FIELDS = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens", "outputTokens")


class Claude(Runner):
    def __init__(self, spent_before: Counter[str] | None = None) -> None:
        super().__init__(spent_before)
        # The replies since the last result line, which then settles what they used.
        self._replies: dict[str, Counter[str]] = {}
        self._settled: Counter[str] = Counter()
        self._streaming = self._last_text = ""
        self._calls: dict[str, str] = {}
        self._error: str | None = None
        self._resets_at: float | None = None

    @staticmethod
    def command(start: Start) -> list[str]:
        programs = dict.fromkeys([start.taskctl, "taskctl"])
        commands = [*(f"{program} {words}" for program in programs for words in _BOARD_COMMANDS), *start.checks]
        allowed = [f"Bash({command} *)" for command in commands]
        return [
            *("claude", "-p", "--output-format", "stream-json", "--verbose"),
            # Only these tell a reply's final count of tokens before the end.
            "--include-partial-messages",
            *("--add-dir", str(start.relay)),
            *("--allowedTools", *allowed, "Skill(taskctl)", f"mcp__{mcp_server_name(start.agent)}"),
            *("--permission-mode", "acceptEdits"),
            *(["--resume", start.session_id] if start.session_id else []),
            *(["--max-budget-usd", f"{max(start.allowance_usd, 1e-6):.6f}"] if start.allowance_usd else []),
            *start.more_arguments,
        ]

    @staticmethod
    def recognises(event: Json) -> bool:
        return event["type"] in ("system", "result") and "session_id" in event

    def read(self, event: Json) -> str | None:
        match event:
            case {"type": "stream_event", "event": inner}:
                return self._read_part(inner)
            case {"type": "assistant", "message": message}:
                self._error = event.get("error")
                self._count(message.get("id", ""), message.get("usage") or {})
                return "" if self._error else "\n".join(filter(None, map(self._block_step, message["content"])))
            case {"type": "user", "message": {"content": list(blocks)}}:
                return "\n".join(result_step(text_of(it.get("content"))) for it in blocks if "tool_use_id" in it)
            case {"type": "system", "subtype": "init"}:
                self.note_session(event["session_id"])
                self.model = event.get("model")
                return f"Claude Code, {self.model}, session {self.session_id}"
            case {"type": "system", "subtype": "permission_denied"}:
                self.note_refusal(self._calls.get(event["tool_use_id"]) or event["tool_name"])
                return "  Refused:"
            case {"type": "system", "subtype": "api_retry"}:
                return f"Trying again after {event['error']} ({event['attempt']} of {event['max_retries']})"
            case {"type": "rate_limit_event", "rate_limit_info": {"status": status} as limit}:
                self._resets_at = limit.get("resetsAt") if status == "rejected" else None
            case {"type": "result"}:
                return self._read_result(event)
        return ""

    def _read_part(self, part: Json) -> str | None:
        if part["type"] == "message_start":
            self._streaming = part["message"]["id"]
            self._count(self._streaming, part["message"]["usage"])
        elif part["type"] == "message_delta":
            self._count(self._streaming, part["usage"])
        # A few words a line, which the assistant's line repeats whole.
        return None if part["type"].startswith("content_block") else ""

    def _block_step(self, block: Json) -> str:
        if block["type"] != "tool_use":
            self._last_text = str(block.get("text", ""))
            return self._last_text
        step = call_step(block["name"], block["input"])
        self._calls[block.get("id", "")] = step[2:500]
        return step

    def _count(self, reply_id: str, usage: Json) -> None:
        """Several lines tell of one reply, each with its counts so far."""
        before = self._replies.get(reply_id, Counter())
        if counts := before | _tokens(usage, _REPLY_FIELDS):
            self._replies[reply_id] = counts
            self.tokens += counts - before

    def _read_result(self, result: Json) -> str:
        self.note_session(result["session_id"])
        self._settle(result)
        for denial in result.get("permission_denials", []):
            self.note_refusal(call_step(denial["tool_name"], denial.get("tool_input"))[2:])
        self.answer = result.get("result") or "\n".join(result.get("errors", []))
        self.is_over_budget = result.get("subtype") == "error_max_budget_usd"
        self.trouble = self._trouble() if result.get("is_error") else None
        if result.get("is_error"):
            return f"Failed: {self.answer or result['subtype']}"
        return "Finished" if self.answer == self._last_text else f"{self.answer}\nFinished"

    def _trouble(self) -> Trouble | None:
        found = trouble_in(self.answer)
        kind = found.kind if found else _TROUBLES.get(self._error or "")
        return Trouble(kind, self.answer, self._resets_at or (found and found.resets_at) or None) if kind else None

    def _settle(self, result: Json) -> None:
        """After `--resume`, the totals are the session's. `usage` is this process's, but leaves out its subagents."""
        if (models := result.get("model_usage_since_last_result")) is not None:
            self._settled += _tokens_of_models(models)
            self.cost_usd = (self.cost_usd or 0) + sum(model["costUSD"] for model in models.values())
        else:
            models = result.get("modelUsage") or {}
            whole = _tokens_of_models(models) if self.spent_before is None else None
            self._settled = whole or self._settled + _tokens(result.get("usage", {}), _REPLY_FIELDS)
            self.cost_usd = result.get("total_cost_usd", 0) - (self.spent_before or Counter())["cost_usd"]
        self.model = self.model or next(iter(models), None)
        self.tokens, self._replies = self._settled | self.tokens, {}

    def read_session(self, *, has_ended: bool) -> None:
        """When it is stopped it prints no result, but it leaves the session's totals in its transcript."""
        if not (has_ended and self._replies and self.session_id):
            return
        folder = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()
        first_reply = json.dumps(next(iter(self._replies))).encode()
        for path in folder.glob(f"projects/*/{self.session_id}.jsonl"):
            before: Json = {"totalCostUSD": 0, "modelUsage": {}}
            after, is_ours = None, False
            with path.open("rb") as lines:
                for line in lines:
                    is_ours = is_ours or first_reply in line
                    if line.startswith(b'{"type":"cost-state"'):
                        before, after = (before, json.loads(line)) if is_ours else (json.loads(line), None)
            if after:
                self.cost_usd = after["totalCostUSD"] - before["totalCostUSD"]
                self.tokens |= _tokens_of_models(after["modelUsage"]) - _tokens_of_models(before["modelUsage"])


def _tokens(usage: Json, fields: tuple[str, ...]) -> Counter[str]:
    fresh, written, cached, output = (int(usage.get(field) or 0) for field in fields)
    return Counter(input_tokens=fresh + written, cached_tokens=cached, output_tokens=output)


def _tokens_of_models(models: Json) -> Counter[str]:
    return sum((_tokens(usage, _MODEL_FIELDS) for usage in models.values()), Counter())
