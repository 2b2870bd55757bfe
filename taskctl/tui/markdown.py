"""A user's Markdown, with no links to follow, no HTML and no escape sequences."""

from functools import lru_cache

from markdown_it import MarkdownIt
from rich.markdown import Heading, Markdown

from taskctl.formats.text import printable
from taskctl.tui.formatting import shortened

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


class _Heading(Heading):
    # Rich would centre the first level, far from its text in a wide pane.
    LEVEL_ALIGN = {}  # noqa: RUF012


class _Document(Markdown):
    elements = Markdown.elements | {"heading_open": _Heading}


@lru_cache(maxsize=8)
def markdown(text: str) -> Markdown:
    document = _Document("", code_theme="ansi_dark", hyperlinks=False)
    document.parsed = _PARSER.parse(printable(shortened(text)))
    # Parsing decodes entities and percent signs, which can bring control characters back.
    for token in document.parsed:
        for child in token.children or ():
            child.content = printable(child.content)
    return document
