"""The server's requests that a person has yet to answer."""

from omni_daemon.engines.base import Emit
from omni_daemon.engines.codex.permissions import Request
from omni_daemon.engines.common.rpc import Peer
from omni_daemon.engines.events import Withdrawn
from omni_protocol.settings import Answer


class OpenRequests:
    def __init__(self, peer: Peer, emit: Emit) -> None:
        self._peer, self._emit = peer, emit
        self._open: dict[str, tuple[int | str, Request]] = {}
        self._held: list[Request] = []
        """Those that the session has not been told of yet."""

    def __contains__(self, asked_id: str) -> bool:
        return asked_id in self._open

    def hold(self, request_id: int | str, request: Request) -> None:
        self._open[request.asked.id] = request_id, request
        self._held.append(request)

    async def ask_held(self) -> None:
        while self._held:
            await self._emit(self._held.pop(0).asked)

    async def answer(self, asked_id: str, answer: Answer) -> None:
        if asked_id in self._open:
            request_id, request = self._open.pop(asked_id)
            await self._peer.respond(request_id, request.respond(answer))

    async def decline_all(self) -> None:
        self._held.clear()
        for asked_id in list(self._open):
            await self.answer(asked_id, Answer(allow=False))

    async def withdraw(self, asked_id: str) -> None:
        if asked_id in self._open:
            _, request = self._open.pop(asked_id)
            if request in self._held:
                self._held.remove(request)
            else:
                await self._emit(Withdrawn(asked_id))
