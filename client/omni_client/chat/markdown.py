"""Renders streaming Markdown as rows that never need to be drawn again.

rich's own renderer needs the whole document each time, and drops text such as `Vec<T>`. This one
goes line by line, and through a long line piece by piece, so its work grows only with the text.
"""

import re
from typing import TYPE_CHECKING

from markdown_it import MarkdownIt
from rich import box
from rich.text import Text

from omni_client.chat.rows import console, paint, width
from omni_client.terminal import out, visible

if TYPE_CHECKING:
    from omni_client.chat.highlighting import Highlighter

_INLINE = MarkdownIt("zero").enable(["emphasis", "strikethrough", "backticks", "link", "escape"])
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "a": "underline"}
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *")
_START = re.compile(r"( {0,24})((?:> ?){0,6})(?:(#{1,6}) +|([-*+]|\d{1,9}[.)]) +)?")
_LIST_ITEM = re.compile(r" *([-*+]|\d+[.)]) ")
_TABLE_RULE = re.compile(r"[\s|:]*-[\s|:-]*")
_CELL_EDGE = re.compile(r"(?<!\\)\|")
_BREAK = re.compile(r"(?<=\S)(?= )|(?<=[。，、])")
# A long line is finalised in pieces between these sizes, cut where no markup is open.
_PIECE, _LONGEST_PIECE = 240, 1200
_MOST_TABLE_ROWS = 100


def inline(source: str, base: str = "") -> Text:
    text, styles, links = Text(), [base], []
    for token in _INLINE.parseInline(source)[0].children or ():
        if token.markup == "__":  # Far more often __init__ than bold.
            text.append(token.markup, " ".join(styles))
        elif token.nesting == 1:
            styles.append(_STYLES[token.tag])
            links.append(token.attrs.get("href"))
        elif token.nesting == -1:
            styles.pop()
            if (target := links.pop()) and not text.plain.endswith(str(target)):
                text.append(f" ({target})", "dim")
        elif token.type == "code_inline":
            code = token.content if out.has_colour else f"`{token.content}`"
            text.append(code, " ".join([*styles, "cyan"]))
        else:
            text.append(token.content, " ".join(styles).strip())
    return text


def _cut(line: str, start: int) -> int | None:
    """Returns where the piece from `start` ends, or None if more text is needed to tell."""
    if len(line) < start + _PIECE:
        return None
    for match in _BREAK.finditer(line, start + _PIECE, start + _LONGEST_PIECE):
        piece = line[start : match.start()]
        marks = (piece.count("`"), piece.count("**"), piece.count("*"), piece.count("~~"))
        if not any(count % 2 for count in marks) and piece.count("[") <= piece.count("]"):
            return match.start()
    return start + _LONGEST_PIECE if len(line) > start + _LONGEST_PIECE else None


class _Prose:
    """One line of source, which may fill many rows."""

    def __init__(self, line: str) -> None:
        match = _START.match(line)
        assert match
        indent, quotes, heading, bullet = match.groups("")
        self.done = match.end()
        """This many characters of the source are in `_last` or in rows already returned."""
        margin = indent + "│ " * quotes.count(">")
        mark = "• " if bullet in ("-", "*", "+") else bullet and f"{bullet} "
        if heading and not out.has_colour:
            mark = f"{heading} "
        self._first, self._hanging = margin + mark, margin + " " * len(mark)
        self._style = "bold underline" if len(heading) == 1 else "bold" if heading else ""
        self._last = Text()

    def settle(self, line: str) -> list[str]:
        rows: list[str] = []
        while (end := _cut(line, self.done)) is not None:
            *full, self._last = self._wrap(line[self.done : end])
            rows += self._rows(full)
            self.done, self._first = end, self._hanging if full else self._first
        return rows

    def rest(self, line: str) -> list[str]:
        return self._rows(self._wrap(line[self.done :]))

    def _wrap(self, source: str) -> list[Text]:
        text = self._last + inline(source, self._style)
        return list(text.wrap(console, max(width() - len(self._hanging), 8)))

    def _rows(self, texts: list[Text]) -> list[str]:
        for text in texts:
            text.rstrip()
        return [
            (self._hanging if number else self._first) + paint(text)
            for number, text in enumerate(texts)
        ]


def _table(lines: list[str]) -> list[str]:
    from rich.table import Table

    cells = [_CELL_EDGE.split(line.strip().removeprefix("|").removesuffix("|")) for line in lines]
    has_header = len(lines) > 1 and bool(_TABLE_RULE.fullmatch(lines[1]))
    columns = max(map(len, cells))
    if not has_header or columns * 8 > width():
        return [row for line in lines for row in _whole(line)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
    for title, rule, *_ in zip(
        cells[0] + [""] * columns, cells[1] + [""] * columns, range(columns), strict=False
    ):
        is_right = rule.strip().endswith(":") and not rule.strip().startswith(":")
        table.add_column(
            inline(title.strip()), justify="right" if is_right else "left", overflow="fold"
        )
    for entries in cells[2:]:
        table.add_row(*(inline(entry.strip().replace("\\|", "|")) for entry in entries))
    drawn = console.render_lines(table, console.options.update_width(width()), pad=False)
    texts = [Text.assemble(*((piece, style or "") for piece, style, _ in line)) for line in drawn]
    for text in texts:
        text.rstrip()
    return list(map(paint, texts))


def _whole(line: str) -> list[str]:
    prose = _Prose(line)
    return prose.settle(line) + prose.rest(line)


class MarkdownStream:
    def __init__(self) -> None:
        self._unfinished = ""
        self._prose: _Prose | None = None
        """This is set once part of the unfinished line has been returned."""
        self._fence = ""
        self._highlighter: Highlighter | None = None
        self._code: list[str] = []
        self._table: list[str] = []
        self._has_begun = self._owes_gap = self._is_in_list = False

    def feed(self, text: str) -> list[str]:
        """Takes more text, and returns the rows that are now final."""
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        rows = [row for line in lines for row in self._line(visible(line.removesuffix("\r")))]
        rows += self._code_rows()
        if len(self._unfinished) > _PIECE and not self._fence:
            line = self._tail()
            is_prose = line.strip("-*_ \t") and not line.lstrip().startswith(("|", "```", "~~~"))
            if is_prose and not self._is_indented_code(line):
                self._prose = self._prose or _Prose(line)
                rows += self._table_rows() + self._gap() + self._prose.settle(line)
        return rows

    def preview(self) -> list[str]:
        """Returns the rows that are not final yet."""
        rows, line = _table(self._table) if self._table else [], self._tail()
        rows += [""] * (self._owes_gap and bool(line))
        if self._prose:
            return rows + self._prose.rest(line)
        if self._fence or len(line) > _LONGEST_PIECE:
            return rows + [
                text.plain for text in Text(line[-_LONGEST_PIECE:]).wrap(console, width())
            ]
        return rows + (_whole(line) if line else [])

    def finish(self) -> list[str]:
        return self.feed("\n" if self._unfinished else "") + self._table_rows()

    def _tail(self) -> str:
        return visible(self._unfinished.removesuffix("\r"))

    def _line(self, line: str) -> list[str]:
        if prose := self._prose:
            self._prose = None
            return prose.settle(line) + prose.rest(line)
        if self._fence:
            if not (
                line.strip().startswith(self._fence) and not line.strip().strip(self._fence[0])
            ):
                self._code.append(line)
                return []
            self._fence = ""
            return [*self._code_rows(), out.text(line, "dim")]
        if not line.strip():
            self._owes_gap = self._has_begun
            return self._table_rows()
        if line.lstrip().startswith("|") and len(self._table) < _MOST_TABLE_ROWS:
            self._table.append(line)
            return self._gap()
        rows = self._table_rows() + self._gap()
        if fence := _FENCE.match(line):
            self._open_fence(*fence.groups())
            return [*rows, out.text(line, "dim")]
        if _RULE.fullmatch(line):
            return [*rows, out.text("─" * min(width(), 40), "dim")]
        if self._is_indented_code(line):
            return [*rows, line]
        return rows + _whole(line)

    def _is_indented_code(self, line: str) -> bool:
        is_indented = line.startswith(("    ", "\t"))
        if not line.startswith((" ", "\t")) or not (is_indented or self._is_in_list):
            self._is_in_list = bool(_LIST_ITEM.match(line))
        return is_indented and not self._is_in_list

    def _gap(self) -> list[str]:
        """Collapses blank lines to one, and drops those at the start and the end."""
        rows = [""] * self._owes_gap
        self._has_begun, self._owes_gap = True, False
        return rows

    def _open_fence(self, fence: str, language: str) -> None:
        self._fence, self._highlighter = fence, None
        if language and out.has_colour:
            from omni_client.chat.highlighting import Highlighter

            self._highlighter = Highlighter(language)

    def _code_rows(self) -> list[str]:
        """Leaves code for the terminal to wrap, so that it can be copied unchanged."""
        lines, self._code = self._code, []
        return self._highlighter.rows(lines) if self._highlighter and lines else lines

    def _table_rows(self) -> list[str]:
        lines, self._table = self._table, []
        return _table(lines) if lines else []
