"""Codex: `codex exec --json`."""

import json
import os
import re
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

from taskctl.formats.jsonio import Json
from taskctl.onboarding.guide import mcp_server_name
from taskctl.worker.runner import Runner, Start, call_step, result_step, text_of
from taskctl.worker.troubles import trouble_in

# What the model is told when the sandbox or the approval policy refuses a call.
_REFUSAL = re.compile(
    r"\A(approval policy is|(patch |exec command )?rejected|.{0,200}Rejected\()"
    r"|\A(user cancelled MCP|MCP tool call requires)"
    r"|exited with code [1-9](?s:.*)(Read-only file system|Operation not permitted)"
)


class Codex(Runner):
    """Its output gives tokens only after a turn that succeeds, and no model or refusal. Its rollout file has them."""

    def __init__(self, spent_before: Counter[str] | None = None) -> None:
        super().__init__(spent_before)
        self._started_at = self._search_at = time.time()
        self._rollout: Path | None = None
        self._position = self._refusals_shown = 0
        self._calls: dict[str, str] = {}
        self._running: set[str] = set()
        self._offline_since: float | None = None

    @staticmethod
    def command(start: Start) -> list[str]:
        # Were `setup`'s server on, its calls would need an approval that nobody is there to give.
        server = f"mcp_servers.{mcp_server_name(start.agent)}"
        settings = ['approval_policy="never"', f'{server}.command="taskctl"', f"{server}.enabled=false"]
        # Its user may have told it to pass on no variables.
        settings += [f"shell_environment_policy.set.{name}={_toml(value)}" for name, value in start.variables.items()]
        has_own_sandbox = any(word.startswith(("-s", "--sandbox")) for word in start.more_arguments)
        return [
            *("codex", "exec", "--json", "--skip-git-repo-check"),
            *([] if has_own_sandbox else ["--sandbox", "workspace-write"]),
            *("--add-dir", str(start.relay)),
            *(word for setting in settings for word in ("--config", setting)),
            *start.more_arguments,
            *(["resume", start.session_id] if start.session_id else []),
            "-",
        ]

    @staticmethod
    def recognises(event: Json) -> bool:
        return event["type"] in ("thread.started", "turn.failed")

    def read(self, event: Json) -> str | None:
        self.read_session(has_ended=False)
        refusals, self._refusals_shown = self.refused_calls[self._refusals_shown :], len(self.refused_calls)
        if event["type"] != "error":
            self.trouble, self._offline_since, self.offline_seconds = None, None, 0
        return "\n".join(filter(None, [*(f"Refused: {call}" for call in refusals), self._step(event)]))

    def _step(self, event: Json) -> str:
        match event:
            case {"type": "thread.started", "thread_id": thread}:
                self.note_session(thread)
                return f"Codex, session {thread}"
            case {"type": "item.started" | "item.completed", "item": item}:
                return self._item_step(item, is_over=event["type"] == "item.completed")
            case {"type": "turn.completed", "usage": usage}:
                # After `resume`, these are the session's totals.
                self.read_session(has_ended=True)
                self.tokens = self.tokens or _tokens(usage) - (self.spent_before or Counter())
                return "Finished"
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self.answer, self.trouble = message, trouble_in(message)
                return f"Failed: {message}"
            case {"type": "error", "message": str(message)} if message.startswith("Reconnecting"):
                self._offline_since = self._offline_since or time.monotonic()
                self.trouble, self.offline_seconds = trouble_in(message), time.monotonic() - self._offline_since
                return message
        return ""

    def _item_step(self, item: Json, is_over: bool) -> str:
        match item:
            case {"type": "command_execution", "command": command}:
                opening = f"$ {command}"
                result = item.get("aggregated_output", "").rstrip("\n")
                closing = f"  Exit code {item['exit_code']}" if item.get("exit_code") else ""
            case {"type": "mcp_tool_call", "tool": tool}:
                opening, closing = call_step(tool, item.get("arguments")), ""
                result = (item.get("error") or {}).get("message") or text_of((item.get("result") or {}).get("content"))
                if _REFUSAL.search(result):
                    self.note_refusal(opening[2:])
            case {"type": "file_change", "changes": changes} if is_over:
                return "\n".join(f"> {change['kind']} {change['path']}" for change in changes)
            case {"type": "agent_message", "text": str(text)}:
                self.answer = text
                return text
            case {"type": "error", "message": message}:
                return f"Warning: {message}"
            case {"type": "web_search", "query": query} if is_over:
                return f"> search {query}"
            case _:
                return ""
        if not is_over:
            self._running.add(item["id"])
            return opening
        was_shown = item.get("id") in self._running
        self._running.discard(item.get("id", ""))
        return "\n".join(filter(None, ["" if was_shown else opening, result_step(result), closing]))

    def read_session(self, *, has_ended: bool) -> None:
        if self.session_id and not self._rollout and (has_ended or time.time() >= self._search_at):
            # Less and less often, since with `--ephemeral` there is none.
            self._search_at = time.time() + min(5, (time.time() - self._started_at) / 4)
            folder = Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()
            self._rollout = next(folder.glob(f"sessions/*/*/*/rollout-*-{self.session_id}.jsonl"), None)
        if not self._rollout:
            return
        with self._rollout.open("rb") as lines:
            lines.seek(self._position)
            for line in lines:
                if not line.endswith(b"\n"):
                    break
                self._position += len(line)
                record = json.loads(line)
                if datetime.fromisoformat(record["timestamp"]).timestamp() >= self._started_at:
                    self._read_record(record["type"], record["payload"])

    def _read_record(self, kind: str, payload: Json) -> None:
        match kind, payload:
            case "token_usage_record", {"usage": usage}:
                self.tokens += _tokens(usage)
            case "turn_context", {"model": str(model)}:
                self.model = model
            case _, {"type": "function_call", "call_id": call, "name": name, "arguments": arguments}:
                self._calls[call] = call_step(name, json.loads(arguments))[2:500]
            case _, {"type": "custom_tool_call", "call_id": call, "name": name, "input": text}:
                self._calls[call] = f"{name} {text[:500]}"
            case _, {"type": "function_call_output" | "custom_tool_call_output", "call_id": call, "output": output}:
                if (asked := self._calls.pop(call, None)) and _REFUSAL.search(text_of(output)):
                    self.note_refusal(asked)


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _tokens(usage: Json) -> Counter[str]:
    cached = int(usage.get("cached_input_tokens", 0))
    return Counter(
        input_tokens=usage["input_tokens"] - cached, cached_tokens=cached, output_tokens=usage["output_tokens"]
    )
