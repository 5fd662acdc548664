"""Asks permission requests and questions in the chat, one at a time.

An answer has a field of its own, which gets the keyboard only when the request has been on the
screen for a moment with no key pressed. So nothing that was typed ahead can answer it.
"""

import asyncio
from collections.abc import Callable, Collection

from omni_client.chat.answer_field import AnswerField
from omni_client.interact.answering import Dialogue
from omni_protocol.settings import Answer, Permissions
from omni_protocol.views import InboxItem

_QUIET_SECONDS = 0.5


class Asking:
    def __init__(
        self,
        decide: Callable[[InboxItem, Answer], None],
        on_ready: Callable[[], None],
        after_plan: Callable[[], Permissions | None],
    ) -> None:
        self._decide, self._on_ready, self._after_plan = decide, on_ready, after_plan
        self.waiting: list[AnswerField] = []
        self.last_of_turn: InboxItem | None = None
        self.is_ready = False
        self.has_keyboard = False
        self._timer: asyncio.TimerHandle | None = None

    def add(self, item: InboxItem, modes: Collection[Permissions] = ()) -> None:
        if all(field.item.id != item.id for field in self.waiting):
            self.waiting.append(AnswerField(item, self._decide, self._after_plan, modes))

    def remove(self, item_id: str) -> AnswerField | None:
        field = next((field for field in self.waiting if field.item.id == item_id), None)
        if field:
            if field is self.waiting[0]:
                self.is_ready = self.has_keyboard = False
                self.key_pressed()
            self.waiting.remove(field)
            self.last_of_turn = field.item
        return field

    def is_early_answer(self, text: str) -> bool:
        """Whether a message is only an answer, to a request that is not ready or not here yet."""
        item = self.waiting[0].item if self.waiting else self.last_of_turn
        if not item or item.questions or " " in text:
            return False
        return (len(text) == 1 and text.isdecimal()) or bool(Dialogue(item).take(text))

    def drawn(self) -> None:
        if self.waiting and not self.is_ready and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._ready)

    def key_pressed(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _ready(self) -> None:
        self._timer, self.is_ready = None, True
        self._on_ready()
