"""Choosing who gets some work."""

from rich.text import Text

from taskctl.formats.values import HUMAN
from taskctl.tui import formatting as fmt
from taskctl.tui.api import Api
from taskctl.tui.dialogs.base import ask
from taskctl.tui.dialogs.picker import Picker

NOBODY = "(nobody)"


async def pick_agent(api: Api, heading: str, without: str = "") -> str | None:
    """An agent's id, or NOBODY."""
    agents = await api.items("agent_query.list", all=True)
    options = [
        (
            Text.assemble(
                f"{it['agent_id']:<24}  ",
                fmt.status(it["current_status"]),
                (f"  {len(it['active_tasks'])} of {it['max_concurrent_tasks']} running", fmt.MUTED),
            ),
            it["agent_id"],
        )
        for it in agents
        if it["agent_id"] != without
    ]
    options += [(Text(HUMAN), HUMAN), (Text.assemble(NOBODY, ("  the dispatcher chooses", fmt.MUTED)), NOBODY)]

    def unregistered(typed: str) -> tuple[Text, str] | None:
        is_known = any(typed == name for _, name in options)
        return None if is_known else (fmt.line(f"{typed}  (not registered)", fmt.MUTED), typed)

    chosen: str | None = await ask(Picker(heading, options, unregistered))
    return chosen
