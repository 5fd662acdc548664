"""The time machine's list of turns, each of which opens to its messages."""

import sys
from contextlib import suppress
from functools import partial

from omni_client.chat.external import existing
from omni_client.chat.link import Link
from omni_client.chat.panels import points, versions
from omni_client.chat.panels.choices import Choices
from omni_client.chat.panels.drawing import Line, gap, length, rule, wrap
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
from omni_protocol.views import ShownMessage, Transcript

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
        self._endings: dict[str, ShownMessage] = {}
        """The last message of each turn that has been chosen, by the id of its first."""
        self._state = points.state_of(chat.session)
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
        self.load_at_rest("versions", ListVersions(session=self._session.id), self._take_versions)
        if older := self._older:
            self.load_at_rest("turns", older, self._take_older)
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

    def _keep_up(self) -> None:
        """A running turn or another terminal may change the history under the list."""
        if self._state != (state := points.state_of(self.chat.session)):
            self._state = state
            self.load_at_rest("turns", ListTurns(session=self._session.id, last=None), self._renew)

    def _renew(self, found: Turns | OmniError) -> None:
        if isinstance(found, OmniError) or not found.turns:
            self.chat.tip = "The history is gone."
            if isinstance(self.chat.panel, View):
                self.chat.panel.close()
            return
        self._opened = {
            turn.number: self._opened[turn.number]
            for turn, before in zip(found.turns, self._turns, strict=False)
            if turn == before and turn.number in self._opened
        }
        self._turns, self._endings = found.turns, {}
        self._list(keep=True)
        self._arrive()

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
        same = (at for at, each in enumerate(self._points) if before and each.name == before.name)
        self._at = next(same if keep else iter(()), len(self._points) - 1)

    def _search(self) -> None:
        self._wait_for_older()
        self._list(keep=False)
        self._arrive()

    def _move(self, by: int) -> None:
        if self._at + by < 0:
            self._wait_for_older()
        self._at = max(0, min(self._at + by, len(self._points) - 1))
        self._arrive()

    def _arrive(self) -> None:
        self._pages.rewind()
        if point := self._point:
            if not point.message and point.id not in self._endings:
                last = Show(session=self._session.id, message=str(point.turn.last), brief=True)
                self.load_at_rest("ending", last, partial(self._take_ending, point.id))
            self.later("engine", _ENGINE_SECONDS, partial(self._start_engine, point))

    def _take_ending(self, turn: str, found: Transcript | OmniError) -> None:
        if not isinstance(found, OmniError):
            self._endings[turn] = found.messages[-1]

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
        keys = [("↑↓", "move"), ("←", "fold") if is_open else ("→", "messages")]
        if point and self._versions_at(point):
            keys.append(("Shift-← →", "versions"))
        return [*keys, ("Enter", "rerun, take back, race…")]

    def heading(self) -> Line:
        return [("Time machine", "bold"), (f" · {counted(self._turns[-1].number, 'turn')}", "dim")]

    def body(self, room: int) -> list[Line]:
        self._keep_up()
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
            for at in self._window.around(self._at, len(self._points), room // 2 - 1)
        ]
        lines = [points.header(), *lines, *gap(room)]
        return [*lines, *self._details(point, room - len(lines))]

    def _details(self, point: Point, room: int) -> list[Line]:
        """Shows the words and the files. A diff gets most of the room, and the keys page it."""
        message = point.message or self._endings.get(point.id)
        text = points.full_text(message, self._session.cwd) if message else ""
        title = point.name.capitalize() + ("" if point.message else " ended with")
        said = wrap(text[:_TEXT_CHARACTERS], width())
        heading, files = self._files.heading(point), self._files.lines(point)
        if self._files.changed(point):
            said = [line for line in said if length(line)][: max(1, room // 6)]
            files = self._pages.of(files, room - len(said) - 2)
        else:
            said = self._pages.of(said, room - len(files) - 2)
        return [rule((title, "dim")), *said, heading, *files]
