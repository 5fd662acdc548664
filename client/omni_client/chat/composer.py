"""The message being written: a draft that saves itself, and earlier prompts on the arrow keys."""

import asyncio
from collections import deque
from collections.abc import Callable
from uuid import uuid4

from prompt_toolkit.buffer import Buffer

from omni_client.chat.fields import Field
from omni_client.chat.folds import Folds, is_long

SHELL_PREFIX = "!"
_SAVE_SECONDS = 0.2


class Composer(Field):
    def __init__(
        self,
        accept: Callable[[str], None],
        save_soon: Callable[[], None],
        earlier_prompts: Callable[[], list[str]],
    ) -> None:
        super().__init__("❯ ", accept)
        self.attachments: list[str] = []
        """The names of the draft's attachments, which the daemon holds."""
        self.folds = Folds()
        self._was_prefix_typed = False
        self.without_menu: str | None = None
        """The menu stays shut for this text, which was not typed, or for which it was closed."""
        self._save, self._earlier_prompts = save_soon, earlier_prompts
        self.nonce = uuid4()
        """This makes the idempotency key differ from that of an earlier, equal message."""
        self._stored = ""
        self._echoes: deque[str] = deque()
        """Drafts that this terminal stored, and that the daemon has yet to announce."""
        self._timer: asyncio.TimerHandle | None = None
        self._recalled: list[str] = []
        """While the user browses with the arrows, this holds the draft and earlier prompts."""
        self._at = 0
        self.buffer.on_text_changed += self._changed

    @property
    def text(self) -> str:
        return self.folds.unfolded(self.buffer.text)

    @property
    def is_shell_command(self) -> bool:
        """A long text or an image in Markdown that only happens to begin with `!` is a message."""
        text = self.buffer.text
        is_prose = text.startswith("![") or is_long(text)
        return text.startswith(SHELL_PREFIX) and (self._was_prefix_typed or not is_prose)

    def replace(self, text: str) -> None:
        self._was_prefix_typed = False
        self.without_menu = self.folds.folded(text)
        super().replace(self.without_menu)

    @property
    def draft(self) -> str:
        """Viewing an earlier prompt does not replace the draft, but editing that prompt does."""
        text = self.text
        return self._recalled[0] if self._at and text == self._recalled[self._at] else text

    @property
    def is_unsaved(self) -> bool:
        return self.draft != self._stored

    def stored(self, text: str) -> None:
        self._stored = text
        self._echoes.append(text)

    def hear(self, text: str) -> None:
        """Takes a change of the stored draft, unless the user is typing here."""
        if not self._echoes:
            self._adopt(text)
        elif text == self._echoes[0]:
            self._echoes.popleft()

    def resume(self, text: str) -> None:
        """Starts over from a new subscription's draft. Earlier saves will not be announced."""
        self._echoes.clear()
        self._adopt(text)

    def reset(self) -> None:
        self._recalled, self._at, self._was_prefix_typed = [], 0, False
        self.buffer.reset()

    def sent(self) -> None:
        kept = self.draft if self.draft != self.text else ""
        self.reset()
        self.stored("")
        self.nonce = uuid4()
        self.replace(kept)

    def forget(self) -> None:
        self.reset()
        self._stored, self.attachments, self.folds = "", [], Folds()

    def _adopt(self, text: str) -> None:
        if not self.is_unsaved and text != self.draft:
            self.buffer.save_to_undo_stack()
            self._recalled, self._at = [], 0
            self.replace(text)
        self._stored = text
        self._changed(self.buffer)

    def _changed(self, buffer: Buffer) -> None:
        if buffer.text == SHELL_PREFIX or not buffer.text.startswith(SHELL_PREFIX):
            self._was_prefix_typed = buffer.text == SHELL_PREFIX
        if self._timer is None and self.is_unsaved:
            self._timer = asyncio.get_running_loop().call_later(_SAVE_SECONDS, self._due)

    def _due(self) -> None:
        self._timer = None
        self._save()

    def step(self, by: int) -> None:
        document = self.buffer.document
        if not (document.on_first_line if by < 0 else document.on_last_line):
            super().step(by)
            return
        if not self._at and by < 0:
            # Read afresh each time, so that nothing outlives its erasure from the store.
            self._recalled = [self.text, *self._earlier_prompts()]
        if 0 <= self._at - by < len(self._recalled) and (self._at or by < 0):
            self._recalled[self._at] = self.text
            self._at -= by
            self.replace(self._recalled[self._at])
            if by < 0 and "\n" in self.buffer.text:
                self.buffer.cursor_position = 0
