"""Colours code that arrives a few lines at a time."""

from pygments.lexers import get_lexer_by_name  # type: ignore[import-untyped]
from pygments.token import Comment, String, Whitespace  # type: ignore[import-untyped]
from pygments.util import ClassNotFound  # type: ignore[import-untyped]
from rich.syntax import Syntax
from rich.text import Text

from omni_client.chat.rows import paint

# It uses the terminal's own palette, so it suits a light background too.
_THEME = Syntax.get_theme("ansi_dark")
# Longer lines are data, and some lexers take quadratic time over them.
_LONGEST_LINE = 1000
_MOST_CONTEXT_LINES = 200


class Highlighter:
    def __init__(self, language: str) -> None:
        try:
            self._lexer = get_lexer_by_name(language, stripnl=False)
        except ClassNotFound:
            self._lexer = get_lexer_by_name("text", stripnl=False)
        self._context: list[str] = []
        """The lines of a string or comment that is still open, to be read again with the next."""

    def rows(self, lines: list[str]) -> list[str]:
        # Pygments would drop a leading byte order mark.
        plain = [len(line) > _LONGEST_LINE or line.startswith("\ufeff") for line in lines]
        source = self._context + [
            "" if skip else line for line, skip in zip(lines, plain, strict=True)
        ]
        texts, closed = [Text()], 0
        for kind, value in self._lexer.get_tokens("\n".join(source) + "\n"):
            style = None if kind in Whitespace else _THEME.get_style_for_token(kind)
            for number, piece in enumerate(value.split("\n")):
                if number:
                    if kind not in String and kind not in Comment.Multiline:
                        closed = len(texts)
                    texts.append(Text())
                texts[-1].append(piece, style)
        texts = texts[len(self._context) :]
        self._context = source[closed:] if len(source) - closed < _MOST_CONTEXT_LINES else []
        # A lexer only colours. If it changed or lost any text, the line is shown as it came.
        return [
            paint(texts[at]) if at < len(texts) and texts[at].plain == line else line
            for at, line in enumerate(lines)
        ]
