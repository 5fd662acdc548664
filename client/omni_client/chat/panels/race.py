"""A race as columns: each attempt's work as it happens, and then the diffs side by side."""

import time
from functools import partial
from itertools import zip_longest

from omni_client.chat.panels import patches
from omni_client.chat.panels.answering import Answering
from omni_client.chat.panels.applying import apply
from omni_client.chat.panels.drawing import Line, Piece, cell, pointer, wrap
from omni_client.chat.panels.feed import Feed
from omni_client.chat.panels.scrolling import Pages, Window
from omni_client.chat.panels.view import Keys, View
from omni_client.chat.rows import fitted, width
from omni_client.chat.state import Chat
from omni_client.render import size_bars, words
from omni_client.terminal import Style
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.messages import first_line
from omni_protocol.requests.changes import GetChanges
from omni_protocol.requests.race import GetRace, InterruptAll, Standing
from omni_protocol.views import IN_A_TURN, Session, Verdict

_LEAST_CELLS, _GUTTER = 26, " │ "
# Reading a worktree takes a snapshot, so a burst of tool calls leads to one reading.
_DIFF_SECONDS = 0.3
_STATES: dict[str, tuple[str, Style]] = {
    "running": ("working", "green"),
    "waiting": ("needs you", "yellow"),
    "idle": ("done", "green"),
}


class _Attempt:
    def __init__(self, view: View, session: Session) -> None:
        self._view = view
        self.feed = Feed(session, self._changed)
        self.files: list[patches.FilePatch] | None = None
        self.diff: list[Line] = [[("Reading the files…", "dim")]]
        self._problem = ""
        self._standing: Standing | None = None

    @property
    def session(self) -> Session:
        return self.feed.session

    def _changed(self, event: events.Event | None) -> None:
        is_result = isinstance(event, events.MessageAdded) and event.message.role == "tool"
        if is_result or event is None or isinstance(event, events.TurnEnded):
            key = self.session.id
            read = partial(self._view.load, f"diff {key}", GetChanges(session=key), self._take)
            self._view.later(f"pause {key}", _DIFF_SECONDS if is_result else 0, read)
        if isinstance(event, events.TurnStarted):
            self._standing = None
        elif event is None or isinstance(event, events.TurnEnded):
            request = GetRace(sessions=[self.session.id])
            self._view.load(f"standing {self.session.id}", request, self._take_standing)
        self._view.chat.redraw()

    def _take_standing(self, found: list[Standing] | OmniError) -> None:
        self._standing = None if isinstance(found, OmniError) else found[0]

    @property
    def verdict(self) -> Verdict | None:
        outcome = self._standing.outcome if self._standing else None
        return outcome.check if outcome and outcome.check and outcome.check.finished else None

    def _take(self, patch: str | OmniError) -> None:
        if isinstance(patch, OmniError):
            self.files, self._problem = None, patch.problem.message
        else:
            self.files, self._problem = patches.parse(patch), ""
            self.diff = patches.lines_of(self.files) or [[("No file has changed.", "dim")]]

    def changes(self, cells: int) -> list[Line]:
        return wrap(self._problem, cells, "dim") if self._problem else self.diff

    def work(self, cells: int, room: int) -> list[Line]:
        """Shows what follows the last prompt, which is the same for all."""
        failure: list[Line] = []
        if self.verdict and not self.verdict.passed:
            output = wrap(self.verdict.output[-cells * room :], cells, "red")
            failure = [[("The check failed", "bold")], *output[-max(1, room // 2) :]]
        return [*self.feed.lines(cells, room - len(failure), self.feed.last_prompt), *failure]

    def heading(self, is_chosen: bool) -> list[Line]:
        session, messages = self.session, self.feed.messages
        _, style = words.status_label(session.status)
        state = _STATES.get(session.status, (session.status, style))
        if self.verdict:
            state = ("✓ passed", "green") if self.verdict.passed else ("✗ check failed", "red")
        is_over = messages and session.status not in IN_A_TURN
        elapsed = (messages[-1].time if is_over else time.time()) - session.created
        seconds = max(0, int((self._standing and self._standing.seconds) or elapsed))
        tokens = session.usage.input_tokens + session.usage.output_tokens
        spent = words.cost(session.usage.cost) or (tokens and f"{size_bars.short(tokens)} tokens")
        facts = f"{seconds // 60}:{seconds % 60:02}" + (f" · {spent}" if spent else "")
        size: Line = []
        if self.files is not None:
            size = [f"{words.counted(len(self.files), 'file')} ", *patches.counts(self.files)]
        name = words.engine_and_model(session)
        return [
            [pointer(is_chosen), (name, "reverse" if is_chosen else "bold")],
            ["  ", state, (f" · {facts}", "dim")],
            ["  ", *size],
        ]


class RaceView(View):
    is_for_text = False

    def __init__(self, chat: Chat, sessions: list[Session]) -> None:
        super().__init__(chat, None)
        self._attempts = [_Attempt(self, session) for session in sessions]
        self._at, self._task = 0, ""
        self._asked_for_diffs: bool | None = None
        self._window, self._pages = Window(), Pages()

    def show(self) -> None:
        super().show()
        self._tick()

    def _tick(self) -> None:
        """Each tick draws a frame, which moves the clocks on."""
        self.later("clock", 1, self._tick)

    def release(self) -> None:
        super().release()
        for attempt in self._attempts:
            attempt.feed.close()
        self.chat.others.seen(each.session.id for each in self._attempts)

    def go_back(self) -> None:
        super().go_back()
        state = "goes on" if self._running else "is kept"
        self.chat.tip = f"The race {state}. :race shows it again."

    @property
    def _chosen(self) -> _Attempt:
        return self._attempts[self._at]

    @property
    def _running(self) -> list[str]:
        return [each.session.id for each in self._attempts if each.session.status in IN_A_TURN]

    @property
    def _shows_diffs(self) -> bool:
        if self._asked_for_diffs is not None:
            return self._asked_for_diffs
        return not self._running and any(each.files for each in self._attempts)

    def _flip(self) -> None:
        self._asked_for_diffs = not self._shows_diffs

    def _move(self, by: int) -> None:
        self._at = (self._at + by) % len(self._attempts)

    def _enter(self) -> None:
        session, requests = self._chosen.session, self._chosen.feed.requests
        if requests:
            Answering(self, requests[0], session, words.engine_and_model(session)).show()
        else:
            self.chat.open(session.id)
            self.close()

    def _apply(self) -> None:
        if self._chosen.session.status in IN_A_TURN:
            raise OmniError("conflict", "This attempt is still at work. `s` stops the race.")
        apply(self, self._chosen.session, {file.path for file in self._chosen.files or ()})

    def _stop(self) -> None:
        if self._running:
            self.work("Stopping", InterruptAll(sessions=self._running), lambda nothing: None)

    def keys(self) -> Keys:
        return {
            "left": partial(self._move, -1),
            "right": partial(self._move, 1),
            "up": partial(self._pages.scroll, -1),
            "down": partial(self._pages.scroll, 1),
            "pageup": partial(self._pages.turn, -1),
            "pagedown": partial(self._pages.turn, 1),
            "tab": self._flip,
            "enter": self._enter,
            "a": self._apply,
            "s": self._stop,
        }

    def help(self) -> list[tuple[str, str]]:
        return [
            ("←→", "move"),
            ("Tab", "replies" if self._shows_diffs else "diffs"),
            *([] if self._chosen.session.status in IN_A_TURN else [("a", "apply")]),
            ("Enter", "answer" if self._chosen.feed.requests else "open"),
            *([("s", "stop all")] if self._running else []),
        ]

    def heading(self) -> Line:
        count, waiting = len(self._attempts), sum(bool(a.feed.requests) for a in self._attempts)
        progress = f" · {count - len(self._running)} of {count} ended"
        needs: Line = [(f" · {waiting} waiting for you", "yellow")] if waiting else []
        return [("Race", "bold"), (progress, "dim"), *needs]

    def body(self, room: int) -> list[Line]:
        fitting = max(1, (width() + len(_GUTTER)) // (_LEAST_CELLS + len(_GUTTER)))
        shown = self._window.around(self._at, len(self._attempts), fitting)
        attempts = [self._attempts[at] for at in shown]
        cells = (width() + len(_GUTTER)) // len(shown) - len(_GUTTER)
        self._name_task(shown)
        lines = _beside([each.heading(each is self._chosen) for each in attempts], cells)
        lines.append([("─┼─".join(["─" * cells] * len(shown)), "dim")])
        room -= len(lines)
        if not self._shows_diffs:
            return [*lines, *_beside([each.work(cells, room) for each in attempts], cells)]
        diffs = [each.changes(cells) for each in attempts]
        longest = max(map(len, diffs))
        page = self._pages.shown(longest, room)
        pages = [diff[page.start : page.stop] for diff in diffs]
        return [*lines, *_beside(pages, cells), *self._pages.rest(longest)]

    def _name_task(self, shown: range) -> None:
        """The input's line has the prompt, and says if there are columns off the screen."""
        count = len(self._attempts)
        if prompt := self._chosen.feed.last_prompt:
            self._task = first_line(prompt.text, 300)
        which = f"{shown.start + 1}-{shown.stop} of {count}  " if len(shown) < count else ""
        self.label = fitted(f"  {which}> {self._task} ", width() - 1)


def _beside(columns: list[list[Line]], cells: int) -> list[Line]:
    lines: list[Line] = []
    for parts in zip_longest(*columns, fillvalue=()):
        pieces: list[Piece] = [p for part in parts for p in (*cell(part, cells), (_GUTTER, "dim"))]
        lines.append(pieces[:-1])
    return lines
