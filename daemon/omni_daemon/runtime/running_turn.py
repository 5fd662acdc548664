"""What features may know of a turn, and do to it."""

from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from omni_protocol.settings import Answer
from omni_protocol.views import InboxItem, Outcome


class RunningTurn(Protocol):
    id: str

    @property
    def prompt_id(self) -> str | None: ...

    @property
    def streaming(self) -> tuple[str, str]:
        """The thinking and the text of the reply that is not yet a message."""

    @property
    def requests(self) -> list[InboxItem]:
        """The permission requests and questions that it waits on."""

    async def decide(self, item_id: str, answer: Answer) -> None: ...

    async def first_snapshot(self) -> str | None:
        """Waits for the snapshot of the files from before its prompt."""

    def offer_steers(self) -> None:
        """Has it look for new steers in the queue, and returns at once."""

    def holding_back(self, message_ids: Collection[str]) -> AbstractAsyncContextManager[None]:
        """Keeps these queued messages from the engine while they are changed.

        It raises `OmniError` if the engine has taken one.
        """

    async def change_mode(self) -> bool:
        """Puts the engine in the session's mode. False says that this waits for the next step."""

    def interrupt(self, note: str) -> None:
        """Asks it to stop, and returns at once."""

    async def wait(self) -> Outcome | None:
        """Returns how it ended, or None if the store could not take that."""
