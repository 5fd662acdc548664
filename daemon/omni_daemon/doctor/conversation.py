"""One session on the scripted model, driven by the requests that the commands make."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import TypeVar

from omni_daemon.features.caller import Caller
from omni_daemon.mock_model import Item, ModelServer, flatten, recounts
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.running_turn import RunningTurn
from omni_daemon.runtime.session import LiveSession
from omni_daemon.servers.dispatch import dispatch
from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment
from omni_protocol.requests import Request
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.edit_history import ApplyPlan, Target
from omni_protocol.requests.send import Send
from omni_protocol.requests.show import Show
from omni_protocol.settings import Settings

T = TypeVar("T")

REMOVED = "forget-me"
"""Every message that holds this word is later removed or rewritten."""


class Conversation:
    def __init__(self, daemon: Daemon, caller: Caller, model: ModelServer) -> None:
        self._daemon, self._caller, self.model = daemon, caller, model
        self.id = ""

    @property
    def live(self) -> LiveSession:
        return self._daemon.session(self.id)

    async def call(self, request: Request[T]) -> T:
        return await dispatch(self._daemon, self._caller, request)

    async def start(self, engine: str, text: str, attachment: Attachment) -> None:
        settings = Settings(engine=engine, permissions="all")
        await _finish(
            await self._submit(Send(text=text, attachments=(attachment,), settings=settings))
        )

    async def begin(self, text: str) -> RunningTurn:
        return await self._submit(Send(text=text, session=self.id))

    async def say(self, text: str) -> None:
        await _finish(await self.begin(text))

    async def length(self) -> int:
        return len((await self.call(Show(session=self.id, last=None))).messages)

    async def edit(self, plan: str, texts: dict[int, str]) -> None:
        await self.call(ApplyPlan(target=Target(self.id), plan=plan, texts=texts))

    async def fault(self, *, as_transcript: bool = False) -> str | None:
        """Says how the last request differs from `omni context`, if it does."""
        context = flatten((await self.call(GetContext(session=self.id))).messages[:-1])
        request = self.model.last
        if REMOVED.encode() in request.raw:
            return "the model still got words that were removed"
        if not as_transcript:
            return _first_difference(request.items, context)
        is_whole = recounts(request.items, context)
        return None if is_whole else "the transcript lacks messages, or their order"

    async def _submit(self, request: Send) -> RunningTurn:
        self.id = (await self.call(request)).session.id
        turn = self._daemon.turn_of(self.id)
        assert turn, "nothing else uses this store"
        return turn


async def _finish(turn: RunningTurn) -> None:
    if (outcome := await turn.wait()) and outcome.problem:
        raise OmniError.of(outcome.problem)


def _first_difference(got: Sequence[Item], context: Sequence[Item]) -> str | None:
    for sent, shown in zip_longest(got, context):
        if sent != shown:
            return f"the model got {_brief(sent)} where `omni context` shows {_brief(shown)}"
    return None


def _brief(item: Item | None) -> str:
    return f"the {item.role}'s {item.kind} {item.content[:60]!r}" if item else "nothing"
