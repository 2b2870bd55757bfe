"""The person's end of a transport."""

import re

SITE = '[server]\npublic_url = "https://tasks.example.com/"'


def links_in(text):
    return re.findall(r"https://tasks.example.com(/a/\w+)", text)


class Phone:
    """Adds `[transports.NAME]` to the fleet's config. While it is `broken`, the command fails."""

    def __init__(self, fleet, name="human", broken=False, more=""):
        self.fleet = fleet
        self._texts, self._fault = fleet.home / f"{name}.texts", fleet.home / f"{name}.broken"
        self._texts.touch()
        self._seen = 0
        self.broken = broken
        fleet.script(name, f"[ -e {name}.broken ] && {{ cat; exit 1; }}; {{ cat; printf '\\0'; }} >> {name}.texts")
        existing = fleet.config.path.read_text() if fleet.config.path.exists() else ""
        fleet.configure(f'{existing}\n[transports.{name}]\ncommand = ["./{name}"]\n{more}\n')

    @property
    def broken(self):
        return self._fault.exists()

    @broken.setter
    def broken(self, is_broken):
        self._fault.touch() if is_broken else self._fault.unlink(missing_ok=True)

    def new(self):
        """What has arrived since the last look."""
        texts = self._texts.read_text().split("\0")[self._seen : -1]
        self._seen += len(texts)
        return texts

    def cycle(self, **span):
        """Lets that much time pass, runs a cycle, and gives what has arrived."""
        if span:
            self.fleet.advance(**span)
        assert self.fleet.cycle()["errors"] == []
        return self.new()


def ask(fleet, reason, title="A task", priority=3, **more):
    """`coder` blocks a task of its own on a question. Returns the escalation."""
    task = fleet.task(title, priority=priority, assigned_to_agent="coder")
    fleet.status(task, "blocked", note="Asked", by="coder")
    return fleet.call("escalation_trigger", task_id=task, reason=reason, by="coder", **more)
