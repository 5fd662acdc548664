"""Speaks JSON-RPC with the editor over standard input and output."""

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from omni_protocol import framing, limits
from omni_protocol.acp import Json
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError, Problem
from omni_protocol.framing import ForeignFrame, PendingCalls, RequestId
from omni_protocol.lines import LineBuffer

NOT_FOUND = -32002
# This is not omni's usual -32000, which in ACP tells the editor to start a login.
_FAILED = -32603


class Editor:
    def __init__(self) -> None:
        self.descriptor = sys.stdin.fileno()
        self.has_left = False
        self._buffer = LineBuffer(limits.FRAME_BYTES)
        self.takes_forms = False
        """Whether it can show a form, which it says as it connects."""
        self.on_end_turn: dict[RequestId, Callable[[], None]] = {}
        """What to do if a prompt is answered with `end_turn`."""
        self._calls = PendingCalls[Callable[[Any], None]]()

    def receive(self) -> Iterator[ForeignFrame]:
        """Reads once, and yields the requests and notifications that this completes."""
        chunk = os.read(self.descriptor, limits.MIB)
        self.has_left = not chunk
        self._buffer.feed(chunk or b"\n")
        for line in filter(bytes.strip, iter(self._next_line, None)):
            try:
                incoming = decode_json(line, ForeignFrame)
            except ValueError as error:
                problem = Problem("usage", f"That is no JSON-RPC message: {error}")
                self.refuse(None, problem, framing.PARSE_ERROR)
                continue
            if incoming.method is not None:
                yield incoming
            elif on_answer := self._calls.pop(incoming.id):
                on_answer(incoming.result)

    def _next_line(self) -> bytes | None:
        try:
            return self._buffer.next_line()
        except OmniError:
            message = f"The editor sent a line of over {limits.FRAME_BYTES // limits.MIB} MiB."
            raise OmniError("too_large", message, "Attach less at once.") from None

    def answer(self, request_id: RequestId, result: Json) -> None:
        callback = self.on_end_turn.pop(request_id, None)
        if callback and result.get("stopReason") == "end_turn":
            callback()
        _write(framing.result_line(request_id, result))

    def refuse(self, request_id: RequestId, problem: Problem, code: int | None = None) -> None:
        self.on_end_turn.pop(request_id, None)
        is_callers_fault = problem.kind in ("usage", "not_found", "too_large", "unsupported")
        code = code or (framing.INVALID_PARAMS if is_callers_fault else _FAILED)
        # Editors show the message alone.
        whole = Problem(problem.kind, explained(problem), approval=problem.approval)
        _write(framing.error_line(request_id, whole, code))

    def update(self, session_id: str, kind: str, /, **fields: object) -> None:
        params = {"sessionId": session_id, "update": {"sessionUpdate": kind, **fields}}
        _write(framing.notification_line("session/update", params))

    def ask(self, method: str, params: Json, on_answer: Callable[[Any], None]) -> int:
        """`on_answer` gets the result, or None for an error."""
        request_id = self._calls.add(on_answer)
        _write(framing.request_line(request_id, method, params))
        return request_id

    def withdraw(self, request_id: int) -> None:
        if self._calls.pop(request_id):
            _write(framing.notification_line("$/cancel_request", {"requestId": request_id}))


def explained(problem: Problem) -> str:
    return " ".join(filter(None, (problem.message, problem.hint)))


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()
