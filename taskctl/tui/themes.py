"""Light and dark. Text is styled with ANSI colour names, and each theme says what those look like."""

from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.theme import Theme

DARK, LIGHT = "taskctl-dark", "taskctl-light"


def _themes(name: str, surfaces: str, colours: str) -> tuple[Theme, TerminalTheme]:
    background, surface, panel, cursor, muted, foreground = surfaces.split()
    red, green, yellow, blue, magenta, cyan = colours.split()
    variables = {"cursor": cursor, "muted": muted, "block-cursor-background": cursor}
    variables |= {"block-cursor-blurred-background": cursor, "block-cursor-foreground": foreground}
    variables |= {"scrollbar": cursor, "scrollbar-background": background}
    theme = Theme(
        name,
        primary=blue,
        secondary=cyan,
        accent=magenta,
        warning=yellow,
        error=red,
        success=green,
        foreground=foreground,
        background=background,
        surface=surface,
        panel=panel,
        dark=name == DARK,
        variables=variables,
    )
    normal = [Color.parse(it).rgb for it in (panel, red, green, yellow, blue, magenta, cyan, foreground)]
    bright = [Color.parse(muted).rgb, *normal[1:]]
    return theme, TerminalTheme(Color.parse(background).rgb, normal[-1], normal, bright)


DARK_THEME, DARK_COLOURS = _themes(
    DARK, "#14171f #1c202b #2a3040 #33436b #8b94ab #d8deec", "#ff7b86 #8fd18a #e9c06e #7fa9ff #c9a0ff #6fd0e0"
)
LIGHT_THEME, LIGHT_COLOURS = _themes(
    LIGHT, "#fcfcfa #eff1f5 #d9dde6 #c9dbff #5f687a #20242e", "#bb2233 #1c7430 #8a5a00 #1f55c4 #7b3fbf #0a6d80"
)
