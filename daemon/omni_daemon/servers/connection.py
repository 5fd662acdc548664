"""Serving one client on the Unix socket. docs/protocol.md states what it can rely on."""

import os
import select
from contextlib import suppress
from functools import partial
from typing import Any

import trio
from msgspec import UNSET, Raw, UnsetType

from omni_daemon.features.caller import Caller
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.hub import position
from omni_daemon.servers.dispatch import dispatch
from omni_daemon.servers.encoding import Encoding
from omni_daemon.servers.outbox import Outbox
from omni_daemon.servers.parsing import Refusal, parse
from omni_daemon.system.errors import problem_of
from omni_daemon.system.lines import Lines
from omni_daemon.system.processes import owner_above
from omni_protocol import framing, linux
from omni_protocol.errors import OmniError, Problem
from omni_protocol.framing import RequestId
from omni_protocol.requests import Request
from omni_protocol.requests.daemon import Hello
from omni_protocol.requests.watch import Subscribed

_MOST_SLOW_REQUESTS = 64
_HANG_UP_CHECK_SECONDS = 0.1


async def serve_connection(daemon: Daemon, stream: trio.SocketStream) -> None:
    async with stream:
        pid, uid = linux.peer_of(stream.socket.fileno()) or (0, os.getuid())
        if uid == os.getuid():
            await _Connection(daemon, stream, owner_above(pid)).run()
        else:
            problem = Problem("forbidden", "This daemon belongs to another user.")
            with suppress(trio.BrokenResourceError):
                await stream.send_all(framing.error_line(None, problem))


class _Connection:
    def __init__(self, daemon: Daemon, stream: trio.SocketStream, owner: object | None) -> None:
        self._daemon = daemon
        self._stream = stream
        self._caller = Caller("socket", listener=self, owner=owner)
        self._outbox = Outbox()
        self._slow_slots = trio.Semaphore(_MOST_SLOW_REQUESTS)
        self._protocol: int | None = None
        self._held: list[tuple[str | None, bytes]] | None = None
        """Events wait here while a request is answered, so a subscription's answer comes first."""

    def deliver(self, cursor: str | None, published: bytes) -> None:
        if self._held is None:
            self._put_event(published)
        else:
            self._held.append((cursor, published))

    def _put_event(self, published: bytes) -> None:
        self._outbox.put_event(framing.notification_line("event", Raw(published)))

    async def run(self) -> None:
        async with trio.open_nursery() as writing:
            writing.start_soon(self._write)
            async with trio.open_nursery() as slow_requests:
                with self._caller.on_disconnect:
                    try:
                        await self._read(slow_requests)
                    except OmniError as error:
                        self._outbox.put_answer(framing.error_line(None, error.problem))
                    except (trio.BrokenResourceError, trio.ClosedResourceError):
                        pass
                    finally:
                        self._daemon.hub.unsubscribe(self)
            self._outbox.close()

    async def _read(self, slow_requests: trio.Nursery) -> None:
        lines = Lines(self._stream)
        async for line in lines:
            await self._handle(line, slow_requests)
            await self._outbox.wait_for_room()
            # Thousands of lines come in one read, and other clients must get their turns.
            await trio.lowlevel.checkpoint()
        await self._handle(lines.unfinished, slow_requests)
        # A script that has closed only its writing end is still there for its answers.
        while slow_requests.child_tasks and not self._has_hung_up():
            await trio.sleep(_HANG_UP_CHECK_SECONDS)

    def _has_hung_up(self) -> bool:
        if (descriptor := self._stream.socket.fileno()) < 0:
            return True
        poll = select.poll()
        poll.register(descriptor, select.POLLHUP)
        return bool(poll.poll(0))

    async def _write(self) -> None:
        # A client that left without waiting for answers still has its requests carried out.
        with self._outbox.overflow as overflow, suppress(trio.BrokenResourceError):
            while data := await self._outbox.take():
                await self._stream.send_all(data)
        self._outbox.discard()
        if overflow.cancelled_caught:
            await self._stream.aclose()

    async def _handle(self, line: bytes, slow_requests: trio.Nursery) -> None:
        if not line or line.isspace():
            return
        request_id, request = parse(line, self._protocol)
        if isinstance(request, Refusal):
            self._refuse(request_id, request.problem, request.code)
        elif request.slow:
            await self._slow_slots.acquire()
            slow_requests.start_soon(self._answer_slowly, request_id, request)
        else:
            self._held = []
            async with trio.open_nursery() as watching:
                if request.effect == "starts a turn":
                    watching.start_soon(self._notice_hang_up)
                await self._answer(request_id, request)
                watching.cancel_scope.cancel()
            held, self._held = self._held, None
            for _, published in held:
                self._put_event(published)

    async def _notice_hang_up(self) -> None:
        """Cancels the caller's work if it hangs up while nothing is reading from its socket."""
        with suppress(trio.ClosedResourceError, OSError, ValueError):
            await trio.lowlevel.wait_readable(self._stream.socket)
        while not self._has_hung_up():
            await trio.sleep(_HANG_UP_CHECK_SECONDS)
        self._caller.on_disconnect.close()

    async def _answer_slowly(
        self, request_id: RequestId | UnsetType, request: Request[Any]
    ) -> None:
        await self._answer(request_id, request)
        self._slow_slots.release()

    async def _answer(self, request_id: RequestId | UnsetType, request: Request[Any]) -> None:
        try:
            result = await dispatch(self._daemon, self._caller, request)
            if isinstance(request, Hello):
                self._protocol = request.protocol
            elif isinstance(result, Subscribed) and result.snapshot:
                self._release_up_to(result.cursor)
            if request_id is not UNSET:
                encoding = Encoding(result, partial(framing.result_line, request_id))
                del result
                self._outbox.put_answer(await encoding.finish())
        except Exception as error:
            self._refuse(request_id, problem_of(error), framing.FAILED)

    def _release_up_to(self, cursor: str) -> None:
        """Sends the held events that a snapshot covers before it, or they would be repeats."""
        held, self._held = self._held or [], []
        for at, published in held:
            if at and position(at) <= position(cursor):
                self._put_event(published)
            else:
                self._held.append((at, published))

    def _refuse(self, request_id: RequestId | UnsetType, problem: Problem, code: int) -> None:
        if request_id is not UNSET:
            self._outbox.put_answer(framing.error_line(request_id, problem, code))
