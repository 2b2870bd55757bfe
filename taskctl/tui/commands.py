"""What a key does. The footer, the help and the palette are all drawn from these."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

_KEY_NAMES = {"escape": "esc", "enter": "⏎", "up": "↑", "down": "↓", "left": "←", "right": "→"}
_KEY_NAMES |= {"ctrl": "^", "shift": "⇧", "pagedown": "pgdn", "pageup": "pgup"}


@dataclass(frozen=True)
class Command:
    # Characters or key names, the first of which is shown. With none, only the palette offers it.
    keys: str
    label: str
    run: Callable[[], Awaitable[object] | None]
    # The tool action that it calls. It is offered only to callers who may use that.
    action: str = ""
    in_footer: bool = True

    @property
    def is_movement(self) -> bool:
        return self.keys.partition(" ")[0] in ("up", "down", "left", "right", "pageup", "pagedown", "home", "end")

    @property
    def shown_keys(self) -> list[str]:
        return ["".join(_KEY_NAMES.get(part, part) for part in key.split("+")) or key for key in self.keys.split()]
