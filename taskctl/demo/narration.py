"""Tells a board's events as lines for a person to read."""

from rich.console import Console
from rich.text import Text

from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.tools.session import Client

_SPEAKERS = {"human": "you", "system": "scheduler"}
_COLOURS = {"architect": "magenta", "coder": "cyan", "reviewer": "green", "you": "yellow", "scheduler": "blue"}


class Narrator:
    def __init__(self, client: Client) -> None:
        self._client, self._console = client, Console(highlight=False, soft_wrap=True)

    def say(self, line: str) -> None:
        self._console.print(Text(line, "bold"))

    def tell(self, event: Json) -> None:
        if event["kind"] == "demo.clock":
            self.say(f"\nThe demo moves the board's clock on by {event['data']['minutes']} minutes.\n")
        elif told := self._sentence(event):
            scene, sentence = told
            speaker = _SPEAKERS.get(event["actor"]) or event["actor"]
            heading = (f"{scene.upper()}: " if scene else "", "bold red")
            self._console.print(
                Text.assemble((f"{speaker:>10}  ", _COLOURS[speaker]), heading, one_line(sentence, 300))
            )

    def _sentence(self, event: Json) -> tuple[str, str] | None:
        """The name of the scene, if it is one, and what happened."""
        data, number = event["data"], f"#{event['task_id']}"
        notes = data.get("notes", "")
        match event["kind"], data:
            case "task.created", _:
                return "", f"add {self._introduction(event['task_id'])}"
            case "task.dispatch", _:
                return "", f"{number}: {notes}"
            case "task.assignment", _ if event["actor"] in _SPEAKERS:
                return "", f"{number}: {notes}"
            case "task.status_change", {"status_to": "in_progress"}:
                return "", f"starts {number} {self._task(event['task_id'])['title']}"
            case "task.status_change", {"status_to": "done" | "blocked" as status}:
                return "", f"{number} is {status}: {notes}"
            case "task.status_change", _ if notes.startswith("Preempted"):
                return "preemption", f"{number} goes back to todo. {notes}"
            case "task.worktree", {"branch": branch}:
                return "worktree", f"{number} gets a folder of its own, on the branch {branch}"
            case "task.status_change", {"status_to": "review"}:
                return "review", f"{number} is committed, and waits for {self._task(event['task_id'])['reviewer']}"
            case "task.review", _:
                return "", f"{number}: {notes}"
            case "task.landing", {"notes": _}:
                return "landing", f"{number} was merged, and the result passed its check. {notes}"
            case "task.check", _:
                return (
                    ("", f"{number}: {notes}") if notes.endswith("passed") else ("failed check", f"{number}: {notes}")
                )
            case "task.handoff", _:
                return "" if notes.endswith("accepted") else "handoff", f"{number}: {notes}"
            case "output.recorded", {"key": key}:
                asked = {"task_id": event["task_id"], "key": key, "agent_id": event["actor"]}
                return "", f"records {key} = {self._client.call('output_query', asked)['items'][0]['value']}"
            case "task.contradiction", _:
                return "contradiction" if " found: " in notes else "", f"{number}: {notes}"
            case "agent.timeout", {"agent_id": silent, "tasks": [held, *_]}:
                return "agent timeout", f"{silent} has gone silent with #{held} in progress"
            case "escalation.raised", {"id": alert, "trigger_condition": trigger, "to_agent": addressee}:
                return "", f"escalation {alert} ({trigger}) goes to {_SPEAKERS.get(addressee, addressee)}"
        return None

    def _task(self, task_id: int) -> Json:
        return self._client.call("task_query", {"action": "get", "id": task_id})

    def _introduction(self, task_id: int) -> str:
        task = self._task(task_id)
        after = " and ".join(f"#{edge['depends_on_task_id']}" for edge in task["dependencies"])
        traits = [
            task["original_priority"] == 1 and "urgent",
            after and f"after {after}",
            task["requires"] and f"needs {', '.join(task['requires'])}",
            task["project"] and f"project {task['project']}",
            task["check"] and f"check {task['check']}",
        ]
        return f"#{task_id} {task['title']}" + (f" ({'; '.join(filter(None, traits))})" if any(traits) else "")
