"""The pipe to Claude Code: lines, control requests and their answers."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

import trio

from omni_daemon.engines.claude import errors
from omni_daemon.engines.claude.wire import Output
from omni_daemon.system.processes import Child
from omni_protocol.errors import OmniError

Fields = dict[str, Any]


class Client:
    def __init__(self, child: Child) -> None:
        self.child = child
        self._waiting: dict[trio.MemorySendChannel[Output], Callable[[Output], bool]] = {}
        self._resumed = trio.Event()

    async def write(self, line: object) -> None:
        try:
            await self.child.write(line)
        except OmniError as death:
            raise errors.explained(death, self.child.stderr_tail) from None

    async def exchange(self, line: object, is_answer: Callable[[Output], bool]) -> Output:
        """Writes a line, and waits until `take` is given its answer."""
        send, receive = trio.open_memory_channel[Output](1)
        self._waiting[send] = is_answer
        self.resume()
        try:
            await self.write(line)
            return await receive.receive()
        finally:
            self._waiting.pop(send, None)

    async def control(self, subtype: str, **fields: object) -> Fields | None:
        """Returns the answer to a control request, or None if it was refused."""
        request_id = str(uuid4())
        answer = await self.exchange(
            {
                "type": "control_request",
                "request_id": request_id,
                "request": {"subtype": subtype, **fields},
            },
            lambda output: (
                output.type == "control_response" and output.response["request_id"] == request_id
            ),
        )
        is_done = answer.response["subtype"] == "success"
        return (answer.response.get("response") or {}) if is_done else None

    async def respond(self, request_id: str, subtype: str, **fields: object) -> None:
        response = {"subtype": subtype, "request_id": request_id, **fields}
        await self.write({"type": "control_response", "response": response})

    def take(self, output: Output) -> None:
        for send in [send for send, is_answer in self._waiting.items() if is_answer(output)]:
            del self._waiting[send]
            send.send_nowait(output)

    async def pause(self) -> None:
        """Holds the reading task until `resume`, but never while an answer is awaited."""
        if not self._waiting:
            self._resumed = trio.Event()
            await self._resumed.wait()

    def resume(self) -> None:
        self._resumed.set()
