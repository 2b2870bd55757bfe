"""A user's Markdown, with no links to follow, no HTML and no escape sequences.

People and agents write code without backticks, so whatever could be code keeps every character.
"""

from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.markdown import Heading, Markdown

from taskctl.formats.text import printable
from taskctl.tui.formatting import shortened

# These would drop the brackets of `rows[0](x)`, the backslash of `\.`, and line breaks with their indentation.
_LOSSY = ["link", "image", "reference", "autolink", "escape", "entity", "newline"]
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable(_LOSSY)


class _Heading(Heading):
    # Rich would centre the first level, far from its text in a wide pane.
    LEVEL_ALIGN = {}  # noqa: RUF012


class _Document(Markdown):
    elements = Markdown.elements | {"heading_open": _Heading}


@lru_cache(maxsize=8)
def markdown(text: str) -> Markdown:
    document = _Document("", code_theme="ansi_dark", hyperlinks=False)
    document.parsed = _PARSER.parse(printable(shortened(text)))
    for token in document.parsed:
        _keep_doubtful_marks(token.children or [])
    return document


def _keep_doubtful_marks(tokens: list[Token]) -> None:
    opened = []
    for at, token in enumerate(tokens):
        if token.nesting == 1:
            opened.append(at)
        elif token.nesting == -1 and not _is_prose(tokens, start := opened.pop(), at):
            for place in (start, at):
                tokens[place] = Token("text", "", 0, content=tokens[place].markup)


def _is_prose(tokens: list[Token], start: int, end: int) -> bool:
    """Asterisks around whole words: not `__init__`, `2*3*4` or `src/*.py and lib/*.py`."""

    def text_of(part: list[Token]) -> str:
        return "".join("code" if it.type == "code_inline" else it.content for it in part)

    before, inside, after = text_of(tokens[:start][-4:]), text_of(tokens[start:end]), text_of(tokens[end : end + 4])
    return (
        "_" not in tokens[start].markup
        and (before[-1:].strip() in ("", '"') or before[-2:].strip() == "(")
        and inside[:1].isalnum()
        and (inside[-1].isalnum() or inside[-1] in ".:!?)")
        and not after.lstrip('.,:;!?)"')[:1].strip()
    )
