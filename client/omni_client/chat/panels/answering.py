"""Answers another session's request, without leaving the panel that showed it."""

from functools import partial

from omni_client.chat.panels.drawing import Line, wrap
from omni_client.chat.panels.scrolling import Pages
from omni_client.chat.panels.view import Keys, View
from omni_client.chat.rows import width
from omni_client.interact.answering import Dialogue
from omni_client.render import diff
from omni_protocol.errors import OmniError
from omni_protocol.requests.inbox import Decide
from omni_protocol.views import InboxItem


def _request_lines(item: InboxItem) -> list[Line]:
    """Returns all that the request would allow. Long lines are wrapped, and nothing is cut."""
    lines = wrap(item.summary, width(), "yellow", "? ")
    if item.detail and not item.summary.endswith(item.detail) and not item.questions:
        styles = diff.CHANGE_STYLES if diff.is_diff(item.detail) else {}
        for text in item.detail.rstrip("\n").split("\n"):
            lines += wrap(text, width(), styles.get(text[:1]), "  ")
    for question in item.questions:
        lines += wrap(question.text, width(), None, "  ")
        for at, option in enumerate(question.options):
            about = "".join(f": {each}" for each in question.descriptions[at : at + 1] if each)
            lines += wrap(option + about, width(), None, f"  {at + 1}. ")
    if item.grant and item.can_allow_for_session:
        lines += wrap(f"Always would allow {item.grant}.", width(), "dim", "  ")
    return lines


class Answering(View):
    """It holds on to one request, so an answer cannot reach another that takes its place."""

    def __init__(self, back: View, item: InboxItem, asker: str) -> None:
        super().__init__(back.chat, back, "answer: ")
        self._item, self._asker, self._dialogue = item, asker, Dialogue(item)
        self._pages = Pages()
        self._lines: dict[int, list[Line]] = {}
        """A long request is slow to wrap, so this keeps it for each width."""

    def _answer(self) -> None:
        answer = self._dialogue.take(self.buffer.text)
        if answer is None and not self._item.questions:
            raise OmniError("usage", "Answer y, or n and a reason.")
        self.buffer.reset()
        if answer:
            self._dialogue = Dialogue(self._item)
            self.chat.link.call(Decide(id=self._item.id, answer=answer))
            self.go_back()

    def keys(self) -> Keys:
        return {
            "enter": self._answer,
            "up": partial(self._pages.scroll, -1),
            "down": partial(self._pages.scroll, 1),
            "pageup": partial(self._pages.turn, -1),
            "pagedown": partial(self._pages.turn, 1),
        }

    def help(self) -> list[tuple[str, str]]:
        return [("Enter", "answer")]

    def heading(self) -> Line:
        return [(f"{self._asker} needs you", "bold")]

    def body(self, room: int) -> list[Line]:
        if width() not in self._lines:
            self._lines[width()] = _request_lines(self._item)
        prompt = wrap(self._dialogue.prompt.removesuffix(" > "), width(), "bold", "  ")
        return [*prompt, *self._pages.of(self._lines[width()], room - len(prompt))]
