"""Text as HTML. Whatever it holds, the result runs nothing and fetches nothing."""

import html
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from pygments import highlight  # type: ignore[import-untyped]
from pygments.formatters import HtmlFormatter  # type: ignore[import-untyped]
from pygments.lexers import get_lexer_by_name  # type: ignore[import-untyped]
from pygments.util import ClassNotFound  # type: ignore[import-untyped]

_COLORS = re.compile(r"\x1b\[[\d;]*m")
# A browser would hide these, or show the text after them backwards.
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202d\u202e]")
_CLEARLY_MARKDOWN = re.compile(r"^(?:```|##+ \S)", re.MULTILINE)
_SAFE_LINK = re.compile(r"(?i:https?://|mailto:)")
# Longer texts are logs or data, on which a parser would spend seconds.
_MOST_MARKDOWN = 100_000
_MOST_HIGHLIGHTED = 10_000
_DIFF_CLASSES = {"+": "added", "-": "removed"}


def _readable(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], _COLORS.sub("", text))


def escaped(text: str) -> str:
    """The result is safe between tags and in a quoted attribute."""
    return html.escape(_readable(text))


def as_typed(text: str) -> str:
    return f'<div class="typed" dir="auto">{escaped(text.strip())}</div>'


def prompt(text: str) -> str:
    """People paste logs and code as they are, so only a fence or a heading makes it Markdown."""
    return markdown(text) if _CLEARLY_MARKDOWN.search(text) else as_typed(text)


def preformatted(text: str) -> str:
    # A browser drops one newline after the tag.
    return f"<pre>\n{escaped(text.rstrip())}</pre>"


def diff(lines: Iterable[str]) -> str:
    rows = (
        f'<span class="{_DIFF_CLASSES.get(line[:1], "same")}">{escaped(line)}\n</span>'
        for line in lines
    )
    return f'<pre class="diff">{"".join(rows)}</pre>'


def markdown(text: str) -> str:
    if len(text) > _MOST_MARKDOWN:
        return as_typed(text)
    return f'<div class="prose" dir="auto">{_parser().render(_readable(text))}</div>'


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Any other link stays as it was written."""
        return bool(_SAFE_LINK.match(url))


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("js-default", {"html": False, "breaks": True, "highlight": _highlighted})
    parser.add_render_rule("image", _image_as_link)
    for rule in ("th_open", "td_open"):
        parser.add_render_rule(rule, _cell)
    return parser


def _highlighted(code: str, language: str, _attributes: str) -> str:
    """An empty result leaves the code to be escaped as it is."""
    if not language or len(code) > _MOST_HIGHLIGHTED:
        return ""
    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return ""
    return str(highlight(code, lexer, HtmlFormatter(nowrap=True)))


def _image_as_link(_: RendererHTML, tokens: Sequence[Token], index: int, *_rest: Any) -> str:
    """Fetching an image would tell its server who opened the page."""
    image = tokens[index]
    address = str(image.attrs["src"])
    return f'<a href="{escaped(address)}">Image: {escaped(image.content or address)}</a>'


def _cell(_: RendererHTML, tokens: Sequence[Token], index: int, *_rest: Any) -> str:
    """The page's policy forbids the `style` attribute, with which a cell would be aligned."""
    cell = tokens[index]
    side = str(cell.attrs.get("style", "left")).removeprefix("text-align:")
    return f'<{cell.tag} class="{escaped(side)}">'
