"""Sending a subscription as server-sent events."""

import msgspec
import trio
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from omni_daemon.features.caller import Caller
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.servers.dispatch import dispatch
from omni_daemon.servers.outbox import Outbox
from omni_protocol.requests.watch import Subscribe

_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]


class _Published(msgspec.Struct):
    event: msgspec.Raw


_decode_published = msgspec.json.Decoder(_Published).decode


def _frame(cursor: str | None, data: bytes) -> bytes:
    """Encodes one event. JSON holds no line break, so one data line is enough."""
    return (b"id: %b\n" % cursor.encode() if cursor else b"") + b"data: %b\n\n" % data


class EventStream(Response):
    def __init__(self, daemon: Daemon, request: Subscribe) -> None:
        self._daemon, self._request = daemon, request
        self._outbox = Outbox()

    def deliver(self, cursor: str | None, published: bytes) -> None:
        self._outbox.put_event(_frame(cursor, bytes(_decode_published(published).event)))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            caller = Caller("http", listener=self, is_http=True)
            subscribed = await dispatch(self._daemon, caller, self._request)
            data = b": resumed\n\n"
            if snapshot := subscribed.snapshot:
                first = {"type": "snapshot", **msgspec.structs.asdict(snapshot)}
                data = _frame(subscribed.cursor, msgspec.json.encode(first))
            await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._close_at_hang_up, receive)
                with self._outbox.overflow:
                    while data:
                        await send({"type": "http.response.body", "body": data, "more_body": True})
                        data = await self._outbox.take()
                nursery.cancel_scope.cancel()
            await send({"type": "http.response.body"})
        finally:
            self._daemon.hub.unsubscribe(self)

    async def _close_at_hang_up(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._outbox.close()
