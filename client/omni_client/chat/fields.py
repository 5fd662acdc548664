"""The input fields at the bottom of the chat. The keyboard belongs to one field at a time."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from omni_client.chat.rows import row
from omni_client.terminal import Style

_CHOICE_ROWS = 8


class Field:
    def __init__(
        self, label: str, accept: Callable[[str], None], text: str = "", title: str = ""
    ) -> None:
        self.label, self.title, self._accept = label, title, accept
        self.buffer = Buffer(document=Document(text))

    @property
    def text(self) -> str:
        return self.buffer.text

    def enter(self) -> None:
        self._accept(self.text)

    def step(self, by: int) -> None:
        """Up is -1 and down is 1."""
        (self.buffer.cursor_up if by < 0 else self.buffer.cursor_down)()

    def below(self) -> list[str]:
        return []

    def replace(self, text: str) -> None:
        self.buffer.document = Document(text)

    def discard(self) -> None:
        """Empties the input in a way that Ctrl-_ takes back."""
        self.buffer.save_to_undo_stack()
        self.replace("")


class Choice(Struct):
    pieces: Sequence[str | tuple[str, Style]]
    searched: str
    take: Callable[[], None]


def distance(word: str, text: str) -> int | None:
    """Returns how far apart the word's letters are in `text`, or None if one is missing."""
    if word in text:
        return 0
    letters = map(re.escape, word)
    spread = re.match("".join(f"[^{letter}]*+({letter})" for letter in letters), text)
    return spread.end() - spread.start(1) if spread else None


def matching(choices: Sequence[Choice], query: str) -> list[Choice]:
    """Returns the closest matches first. Ties keep their order."""
    scored = []
    for choice in choices:
        distances = [distance(word, choice.searched.lower()) for word in query.lower().split()]
        if None not in distances:
            scored.append((sum(filter(None, distances)), choice))
    return [choice for _, choice in sorted(scored, key=lambda pair: pair[0])]


class Picker(Field):
    def __init__(self, title: str, choices: Sequence[Choice], close: Callable[[], None]) -> None:
        super().__init__("find: ", self._take, title=f"{title}  ↑↓ Enter · Esc cancels")
        self._choices, self._matches, self._at = choices, list(choices), 0
        self._close = close
        self.buffer.on_text_changed += self._narrow

    def _narrow(self, buffer: Buffer) -> None:
        self._matches, self._at = matching(self._choices, buffer.text), 0

    def _take(self, query: str) -> None:
        if self._matches:
            self._close()
            self._matches[self._at].take()

    def step(self, by: int) -> None:
        self._at = (self._at + by) % max(len(self._matches), 1)

    def below(self) -> list[str]:
        first = max(0, self._at - _CHOICE_ROWS + 1)
        shown = enumerate(self._matches[first : first + _CHOICE_ROWS], first)
        rows = [row(("▸ ", "cyan") if at == self._at else "  ", *c.pieces) for at, c in shown]
        if more := len(self._matches[first + _CHOICE_ROWS :]):
            rows.append(row((f"  {more:,} more", "dim")))
        return rows or [row(("  Nothing matches.", "dim"))]
