"""The time machine's list of turns, each of which opens to its messages."""

import sys
from contextlib import suppress
from functools import partial

from omni_client.chat.external import existing
from omni_client.chat.link import Link
from omni_client.chat.panels import points, versions
from omni_client.chat.panels.choices import Choices
from omni_client.chat.panels.drawing import Line, rule, wrap
from omni_client.chat.panels.files_preview import FilesPreview
from omni_client.chat.panels.points import Point
from omni_client.chat.panels.scrolling import Pages, Window
from omni_client.chat.panels.view import Keys, View
from omni_client.chat.rows import width
from omni_client.chat.state import Chat
from omni_client.render.words import counted
from omni_protocol.errors import OmniError
from omni_protocol.requests.rerun import PrepareRerun
from omni_protocol.requests.show import ListTurns, Show, ShownTurn, Turns
from omni_protocol.requests.versions import ListVersions, Versions
from omni_protocol.views import ShownMessage

# These fill the list. The older turns are read once it is on the screen.
_FIRST_TURNS = 20
# An engine takes long to start, so it is started only for a point that the user rests on.
_ENGINE_SECONDS = 0.6
_TEXT_CHARACTERS = 5000


def open_time_machine(chat: Chat) -> None:
    turns = chat.link.call(ListTurns(session=existing(chat), last=_FIRST_TURNS)).turns
    if not turns:
        raise OmniError("not_found", "There is no turn to go back to yet.")
    TimeMachine(chat, turns).show()


class TimeMachine(View):
    def __init__(self, chat: Chat, turns: list[ShownTurn]) -> None:
        super().__init__(chat, None, "find: ")
        self._session, self._turns = chat.session, turns
        self._opened: dict[int, list[ShownMessage]] = {}
        self._versions: dict[int, Versions] = {}
        self._points = [Point(turn) for turn in turns]
        self._at = len(turns) - 1
        self._window, self._pages = Window(), Pages()
        self._files = FilesPreview(self, chat.session.id)
        self._engine: Link | None = None
        """A prepared engine waits for as long as this connection lasts."""
        self.buffer.on_text_changed += lambda buffer: self.attempt(self._search)

    def show(self) -> None:
        super().show()
        session = self._session.id
        self.load("versions", ListVersions(session=session), self._take_versions)
        if older := self._older:
            self.later("older", 0.05, partial(self.load, "turns", older, self._take_older))
        self._arrive()

    def release(self) -> None:
        super().release()
        if self._engine:
            self._engine.close()

    def _take_versions(self, found: list[Versions] | OmniError) -> None:
        if not isinstance(found, OmniError):
            self._versions = {place.index: place for place in found}

    @property
    def _older(self) -> ListTurns | None:
        first = self._turns[0].first
        return ListTurns(session=self._session.id, last=None, before=first) if first else None

    def _take_older(self, found: Turns | OmniError) -> None:
        if isinstance(found, OmniError):
            raise found
        if self._older:
            self._turns[:0] = found.turns
            self._list(keep=True)

    def _wait_for_older(self) -> None:
        """A key that was typed ahead must act on the whole list."""
        if older := self._older:
            self._take_older(self.chat.link.call(older))

    # The list

    @property
    def _point(self) -> Point | None:
        return self._points[self._at] if self._points else None

    def _list(self, *, keep: bool) -> None:
        """Lists the turns that have every typed word. The choice is kept, or is the newest."""
        before, words = self._point, self.buffer.text.lower().split()
        self._points = []
        for turn in self._turns:
            searched = " ".join((turn.prompt, *turn.files)).lower()
            if all(word in searched for word in words):
                messages = self._opened.get(turn.number, ())
                self._points += [Point(turn), *(Point(turn, message) for message in messages)]
        is_kept = keep and before in self._points
        self._at = self._points.index(before) if before and is_kept else len(self._points) - 1
        if not is_kept:
            self._arrive()

    def _search(self) -> None:
        self._wait_for_older()
        self._list(keep=False)

    def _move(self, by: int) -> None:
        if self._at + by < 0:
            self._wait_for_older()
        self._at = max(0, min(self._at + by, len(self._points) - 1))
        self._arrive()

    def _arrive(self) -> None:
        self._pages.rewind()
        if point := self._point:
            self._files.ask(point)
            self.later("engine", _ENGINE_SECONDS, partial(self._start_engine, point))

    def _start_engine(self, point: Point) -> None:
        if self.chat.link.is_up:
            self._engine = self._engine or Link(lambda event: None, lambda: None)
            # This only saves time. A rerun reports whatever is wrong.
            with suppress(OmniError):
                self._engine.call(PrepareRerun(session=self._session.id, message=point.id))

    def _open(self, point: Point) -> None:
        turn = point.turn
        if turn.number not in self._opened:
            count = turn.last - turn.first + 1
            page = Show(session=self._session.id, last=count, before=turn.last + 1, brief=True)
            self._opened[turn.number] = self.chat.link.call(page).messages
            self._list(keep=True)
        if point.message is None:
            self._move(1)

    def _fold(self, point: Point) -> None:
        if self._opened.pop(point.turn.number, None):
            self._at = self._points.index(Point(point.turn))
            self._list(keep=True)
            self._arrive()

    def _versions_at(self, point: Point) -> Versions | None:
        if point.message:
            return self._versions.get(point.message.index or 0)
        indexes = range(point.turn.first, point.turn.last + 1)
        return next((place for at, place in self._versions.items() if at in indexes), None)

    def _step(self, place: Versions, by: int) -> None:
        """Goes to the session that has the next version, and stays at the same place in it."""
        versions.step_at(self.chat, place, by)
        self.close()
        turns = self.chat.link.call(ListTurns(session=self.chat.session.id, last=None)).turns
        other = TimeMachine(self.chat, turns)
        other._at = next((at for at, turn in enumerate(turns) if turn.last >= place.index), 0)
        other.show()

    def _choose(self, point: Point) -> None:
        self.later("engine", 0, partial(self._start_engine, point))
        later = sum(turn.is_typed for turn in self._turns if turn.number > point.turn.number)
        Choices(self, point, self._files, later).show()

    # The view

    def keys(self) -> Keys:
        keys = {
            "up": partial(self._move, -1),
            "down": partial(self._move, 1),
            "home": partial(self._move, -sys.maxsize),
            "end": partial(self._move, sys.maxsize),
            "pageup": partial(self._pages.turn, -1),
            "pagedown": partial(self._pages.turn, 1),
        }
        if point := self._point:
            keys["enter"] = partial(self._choose, point)
            keys["right"], keys["left"] = partial(self._open, point), partial(self._fold, point)
            if place := self._versions_at(point):
                keys["s-left"] = partial(self._step, place, -1)
                keys["s-right"] = partial(self._step, place, 1)
        return keys

    def help(self) -> list[tuple[str, str]]:
        point = self._point
        is_open = point and point.turn.number in self._opened
        keys = [("↑↓", "choose"), ("←", "fold") if is_open else ("→", "messages")]
        if point and self._versions_at(point):
            keys.append(("Shift-← →", "versions"))
        return [*keys, ("Enter", "go there")]

    def heading(self) -> Line:
        return [("Time machine", "bold"), (f" · {counted(self._turns[-1].number, 'turn')}", "dim")]

    def body(self, room: int) -> list[Line]:
        if (point := self._point) is None:
            return [[("  No turn has those words in its prompt or its files.", "dim")]]
        cwd, most = self._session.cwd, max(turn.tokens for turn in self._turns)
        lines = [
            points.row(
                self._points[at],
                cwd,
                is_chosen=at == self._at,
                most=most,
                versions=self._versions_at(self._points[at]),
            )
            for at in self._window.around(self._at, len(self._points), room // 2)
        ]
        details = [self._files.heading(point), *self._files.lines(point)]
        if point.message:
            text = points.full_text(point.message, cwd)[:_TEXT_CHARACTERS]
            details[:0] = [rule((point.name.capitalize(), "dim")), *wrap(text, width())]
        return [*lines, details[0], *self._pages.of(details[1:], room - len(lines) - 1)]
