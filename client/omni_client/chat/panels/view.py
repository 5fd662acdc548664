"""What all panels share: a frame, keys, a way back, and requests that keep no key waiting."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from prompt_toolkit.application import get_app

from omni_client.chat.confirm import ask_to_trust
from omni_client.chat.hints import in_chat_words
from omni_client.chat.link import call_apart
from omni_client.chat.panel import Panel
from omni_client.chat.panels.drawing import Line, gap, key_help, painted, rule, wrap
from omni_client.chat.rows import width
from omni_client.chat.state import Chat
from omni_client.render.words import width_of
from omni_protocol.errors import OmniError
from omni_protocol.requests import Request

T = TypeVar("T")
Keys = Mapping[str, Callable[[], object]]

_MOST_ROWS, _PROBLEM_ROWS, _ROOM_FOR_HELP = 40, 4, 12
_REST_SECONDS, _TYPING_SECONDS = 0.08, 0.7


class View(Panel):
    is_for_text = True
    """If false, letters are keys and nothing can be typed."""
    undo_key = ":undo"
    """This reverses an edit of the history that is made here."""

    def __init__(self, chat: Chat, back: "View | None", label: str = "", text: str = "") -> None:
        super().__init__(label, lambda text: None, text)
        self.chat, self.back = chat, back
        self._problem = ""
        self._doing = ""
        """This says what the view waits for. It takes no key but Esc meanwhile."""
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._height = 0
        self._typing_until = 0.0

    # What each view says for itself

    def heading(self) -> Line:
        raise NotImplementedError

    def body(self, room: int) -> list[Line]:
        raise NotImplementedError

    def keys(self) -> Keys:
        raise NotImplementedError

    def help(self) -> Sequence[tuple[str, str]]:
        raise NotImplementedError

    def release(self) -> None:
        """Gives up whatever the view holds, once it is off the screen for good."""
        for task in self._tasks.values():
            task.cancel()

    def history_changed(self) -> None:
        """A view calls this after it has edited the history."""
        self.go_back()
        if self.back:
            self.back.history_changed()

    # Coming and going

    def show(self) -> None:
        self.chat.panel = self

    def go_back(self) -> None:
        self.release()
        self.chat.panel = self.back

    def close(self) -> None:
        """Returns to the chat."""
        self.go_back()
        if self.back:
            self.back.close()

    # Drawing

    def frame(self, room: int) -> tuple[list[str], list[str]]:
        if self._doing:
            footer: list[Line] = [[(f"  {self._doing}…", "green"), ("  Esc gives it up", "dim")]]
        else:
            tip = wrap(self.chat.tip, width(), "yellow", "  ") if self.chat.tip else []
            leave = ("Esc", "back" if self.back else "close")
            keys = key_help([*self.help(), leave] if room >= _ROOM_FOR_HELP else [leave])
            footer = [*self._problem_lines(), *tip, *keys]
        footer[:0] = gap(room)
        above = ["", painted(rule(*self.heading()))]
        room = max(1, min(room, _MOST_ROWS) - len(above) - self._input_rows(room) - len(footer))
        body = self.body(room)[:room]
        # It never shrinks, so that the keys' line stays where the eye left it.
        self._height = min(max(self._height, len(body)), room)
        blank: list[Line] = [[]] * (self._height - len(body))
        return above, [painted(line) for line in (*body, *blank, *footer)]

    def _problem_lines(self) -> list[Line]:
        return wrap(self._problem, width(), "red", "  ")[:_PROBLEM_ROWS] if self._problem else []

    def _input_rows(self, room: int) -> int:
        """The screen gives the input a little under half of its rows at most."""
        most, label = max(1, (room + 1) // 2 - 2), width_of(self.label)
        lines = self.buffer.document.lines[:most]
        return min(most, sum(1 + (label + width_of(line)) // width() for line in lines))

    # Keys

    def takes(self, key: str) -> bool:
        is_always_ours = key in ("enter", "tab", "escape", "c-c")
        return is_always_ours or bool(self._doing) or not self.is_for_text or key in self.keys()

    def press(self, key: str) -> None:
        self._problem = ""
        if key in ("escape", "c-c") and self._doing:
            self._tasks["work"].cancel()
            self._doing = ""
        elif key == "c-c" and self.buffer.text:
            self.replace("")
        elif key in ("escape", "c-c"):
            self.go_back()
        elif self._is_stray_text(key):
            self.chat.tip = "Letters are keys here. Esc goes back."
        elif not self._doing and (action := self.keys().get(key)):
            self.attempt(action)

    def _is_stray_text(self, key: str) -> bool:
        """Someone who takes the panel for the input must not set off a key with each letter."""
        now = time.monotonic()
        is_letter = len(key) == 1 and not self.is_for_text
        is_typing = now < self._typing_until and (is_letter or key == "enter")
        if is_stray := is_typing or (is_letter and key not in self.keys()):
            self._typing_until = now + _TYPING_SECONDS
        return is_stray

    def attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except OmniError as error:
            self._fail(error, partial(self.attempt, action))

    def _fail(self, error: OmniError, again: Callable[[], object]) -> None:
        """Shows the problem here, since the panel may have pushed the scrollback out of sight."""
        if error.problem.folder or self.chat.panel is not self:
            ask_to_trust(self.chat, error, again)
        else:
            problem = in_chat_words(error.problem, self.chat.session.id)
            self._problem = f"{problem.message} {problem.hint or ''}"

    # Requests

    def later(self, purpose: str, seconds: float, action: Callable[[], object]) -> None:
        """Runs the action after a pause, unless another for the same purpose replaces it."""

        async def run() -> None:
            await asyncio.sleep(seconds)
            with self.chat.reporting():
                action()

        self._replace_task(purpose, get_app().create_background_task(run()))

    def load(
        self, purpose: str, request: Request[T], then: Callable[[T | OmniError], object]
    ) -> None:
        """Asks in the background, in place of any earlier request for the same purpose."""

        async def run() -> None:
            result: T | OmniError
            try:
                result = await call_apart(request)
            except OmniError as error:
                result = error
            with self.chat.reporting():
                then(result)

        self._replace_task(purpose, get_app().create_background_task(run()))

    def load_at_rest(
        self, purpose: str, request: Request[T], then: Callable[[T | OmniError], object]
    ) -> None:
        """Like `load`, but nothing is read for the rows that a held key passes over."""
        self.later(f"before {purpose}", _REST_SECONDS, partial(self.load, purpose, request, then))

    def work(self, doing: str, request: Request[T], then: Callable[[T], object]) -> None:
        """Carries out a slow request that the user waits for."""

        def finish(result: T | OmniError) -> None:
            self._doing = ""
            if isinstance(result, OmniError):
                self._fail(result, partial(self.work, doing, request, then))
            else:
                self.attempt(partial(then, result))

        self._doing = doing
        self.load("work", request, finish)

    def _replace_task(self, purpose: str, task: "asyncio.Task[None]") -> None:
        if earlier := self._tasks.get(purpose):
            earlier.cancel()
        self._tasks[purpose] = task
