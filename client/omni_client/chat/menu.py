"""The menu under the input, which opens as the user types a command or names a file."""

import asyncio
from contextlib import suppress

from omni_client.chat.background import in_background
from omni_client.chat.completing import Suggestion, Suggestions, suggest
from omni_client.chat.rows import fitted, row, width
from omni_client.chat.state import Chat
from omni_client.render.words import width_of
from omni_client.terminal import out
from omni_protocol.errors import OmniError

_ROWS = 8


class Menu:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._found = Suggestions()
        self._found_for: tuple[object, ...] = ()
        self._moved_to: Suggestion | None = None

    def _current(self) -> Suggestions:
        """Keys may come faster than frames, so each of them looks at the text itself."""
        chat = self._chat
        document = chat.composer.buffer.document
        if chat.field is not chat.composer or document.text == chat.composer.without_menu:
            return Suggestions()
        chat.composer.without_menu = None
        if document.current_char.strip():  # The cursor is inside a word.
            return Suggestions()
        catalog, before = chat.catalog, document.text_before_cursor
        if self._found_for[:1] != (before,):
            self._moved_to = None
        state = (before, catalog.menu.value, catalog.menu.problem, catalog.files.value)
        if state != self._found_for:
            self._found, self._found_for = Suggestions(), state
            with suppress(OmniError):  # Running the command will say what is wrong.
                self._found = suggest(chat, before)
        return self._found

    @property
    def is_open(self) -> bool:
        return bool(self._current().items)

    @property
    def is_waiting(self) -> bool:
        return bool((awaited := self._current().awaited) and not awaited.done())

    def _selected(self) -> int | None:
        items = self._current().items
        if self._moved_to and self._moved_to in items:
            return items.index(self._moved_to)
        return 0 if items and items[0].is_likely else None

    def step(self, by: int) -> None:
        items, at = self._current().items, self._selected()
        self._moved_to = items[min(by, 0) if at is None else (at + by) % len(items)]

    def close(self) -> None:
        self._chat.composer.without_menu = self._chat.composer.buffer.text

    def _take(self, item: Suggestion) -> None:
        buffer = self._chat.composer.buffer
        buffer.delete_before_cursor(len(self._found.typed))
        is_folder, text = item.text.endswith("/"), item.text
        if " " in text and buffer.document.char_before_cursor == "@":
            text = f'"{text}"'
        is_spaced = is_folder or buffer.document.current_char == " "
        buffer.insert_text(text if is_spaced else f"{text} ")

    def tab(self) -> None:
        found, typed = self._current(), self._chat.composer.buffer.text

        async def take_when_known(awaited: "asyncio.Task[None]") -> None:
            await asyncio.wait([awaited])
            if self._chat.composer.buffer.text == typed and self.is_open:
                self.tab()

        if found.items:
            self._take(found.items[self._selected() or 0])
        elif found.awaited:
            in_background(self._chat, take_when_known(found.awaited))

    def enter(self) -> bool:
        """Takes the selected suggestion. Returns whether the input is now to be submitted."""
        if (at := self._selected()) is None:
            return True
        item = self._found.items[at]
        if item.text == self._found.typed:
            return True
        self._take(item)
        return item.is_whole and self._chat.composer.buffer.document.is_cursor_at_the_end

    def rows(self) -> list[str]:
        found, at = self._current(), self._selected()
        room = max(1, min(_ROWS, out.size.lines // 4))
        first = max(0, (at or 0) - room + 1)
        shown = found.items[first : first + room]
        names = [f"{item.text} {item.argument}".rstrip() for item in shown]
        column = min(max(map(width_of, names), default=0), max(24, width() // 3))
        rows = []
        for number, (item, name) in enumerate(zip(shown, names, strict=True), first):
            label = fitted(name, max(column, width_of(item.text))) if item.description else name
            gap = " " * max(2, column + 2 - width_of(label))
            about = item.description and gap + item.description
            if number == at:
                rows.append(row(("▸ ", "cyan"), (label, "cyan"), about))
            else:
                rows.append(row("  ", label, (about, "dim")))
        more = len(found.items) - first - len(shown)
        if last := found.remark or (more and f"{more:,} more"):
            rows.append(row((f"  {last}", "dim")))
        return rows
