"""The mock model with the controls that only tests need."""

import threading
from collections import deque

import trio

from omni_daemon.mock_model import ModelServer, Request
from omni_daemon.mock_model.request import LimitReached
from omni_daemon.mock_model.script import Shortfall, failure


class ControlledModel(ModelServer):
    def __init__(self):
        super().__init__()
        self._failures = deque()
        self._shortfalls = deque()

    def fail_next(self, status: int, detail: str = "", times: int = 1) -> None:
        """Answers the next conversation requests as `FAIL status detail`, whatever they say."""
        self._failures.extend(failure(status, detail) for _ in range(times))

    def limit_next(self, resets_at: float, times: int = 1) -> None:
        """Answers that the plan is used up until that `time.time()`, as each API does."""
        self._failures.extend(LimitReached(resets_at) for _ in range(times))

    @property
    def refusals(self) -> list[str]:
        """Why each refused request was refused."""
        return [request.refusal for request in self.everything if request.refusal]

    def cut_next(self, shortfall: Shortfall, times: int = 1) -> None:
        """Ends the next conversation replies early, as each API reports that."""
        self._shortfalls.extend([shortfall] * times)

    def recover(self) -> None:
        """Forgets the failures and shortfalls that are still to come."""
        self._failures.clear()
        self._shortfalls.clear()

    def release(self) -> None:
        """Lets each HANG that has arrived finish."""
        with self._changed:
            self._released.set()
            self._released = threading.Event()

    def wait(self, index: int, timeout: float = 60) -> Request:
        """Returns `requests[index]` once that request has arrived."""
        with self._changed:
            if not self._changed.wait_for(lambda: len(self.requests) > index, timeout):
                raise TimeoutError(f"The model got only {len(self.requests)} requests.")
        return self.requests[index]

    async def arrival(self, index: int, timeout: float = 60) -> Request:
        """Does what `wait` does, in a trio task."""
        return await trio.to_thread.run_sync(self.wait, index, timeout, abandon_on_cancel=True)

    def _reply(self, request, pause):
        if request.purpose == "conversation" and self._failures:
            raise self._failures.popleft()
        reply = super()._reply(request, pause)
        if request.purpose == "conversation" and self._shortfalls:
            reply.cut_short(self._shortfalls.popleft())
        return reply
