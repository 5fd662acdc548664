"""Answers another session's request, without leaving the panel that showed it."""

from functools import partial

from omni_client.chat import external
from omni_client.chat.answer_field import AnswerField
from omni_client.chat.panels.drawing import Line, wrap
from omni_client.chat.panels.scrolling import Pages
from omni_client.chat.panels.view import Keys, View
from omni_client.chat.rows import width
from omni_client.render import diff
from omni_protocol.errors import OmniError
from omni_protocol.requests.inbox import Decide
from omni_protocol.settings import Answer
from omni_protocol.views import InboxItem, Session


def _request_lines(item: InboxItem, detail: str) -> list[Line]:
    """Returns all that the request would allow. Long lines are wrapped, and nothing is cut."""
    lines = wrap(item.summary, width(), "yellow", "? ")
    if detail and not item.summary.endswith(detail) and not item.questions:
        styles = diff.CHANGE_STYLES if diff.is_diff(detail) else {}
        for text in detail.rstrip("\n").split("\n"):
            lines += wrap(text, width(), styles.get(text[:1]), "  ")
    return lines


class Answering(View):
    """It holds on to one request, so an answer cannot reach another that takes its place."""

    def __init__(self, back: View, item: InboxItem, session: Session, asker: str) -> None:
        super().__init__(back.chat, back)
        modes = back.chat.modes_for(item)
        self._field = AnswerField(item, self._decide, lambda: session.after_plan, modes)
        self.buffer, self._asker = self._field.buffer, asker
        self._pages = Pages()
        self._lines: dict[tuple[int, str], list[Line]] = {}
        """A long request is slow to wrap, so this keeps it for each width and text."""

    def _decide(self, item: InboxItem, answer: Answer) -> None:
        self.chat.link.call(Decide(id=item.id, answer=answer))
        self.go_back()

    def _enter(self) -> None:
        if self._field.wants_editor:
            external.edit_plan(self.chat, self._field)
            return
        try:
            self._field.enter()
        except OmniError as error:  # There is no message to go to from here.
            message = error.problem.message.removesuffix(" Tab makes this a message.")
            raise OmniError(error.problem.kind, message, error.problem.hint) from None

    def keys(self) -> Keys:
        field = self._field
        return {
            "enter": self._enter,
            "up": partial(field.step, -1),
            "down": partial(field.step, 1),
            "pageup": partial(self._pages.turn, -1),
            "pagedown": partial(self._pages.turn, 1),
            **({" ": field.mark} if field.can_mark else {}),
            **({} if self.buffer.text else {"left": field.back}),
        }

    def help(self) -> list[tuple[str, str]]:
        return [("↑↓", "move"), ("Enter", "answer")]

    def heading(self) -> Line:
        return [(f"{self._asker} needs you", "bold")]

    def frame(self, room: int) -> tuple[list[str], list[str]]:
        """The request comes before the input, and its choices after, as in the chat."""
        self.label, choices = self._field.label, self._field.below()
        above, below = super().frame(room - len(choices))
        return above + below[: self._height], choices + below[self._height :]

    def body(self, room: int) -> list[Line]:
        field = self._field
        key = (width(), field.edited_plan or field.item.detail)
        if key not in self._lines:
            self._lines[key] = _request_lines(field.item, key[1])
        question = wrap(field.title, width(), "bold") if field.item.questions else []
        return [*self._pages.of(self._lines[key], room - len(question)), *question]
