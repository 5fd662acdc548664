"""`opencode serve`, and HTTP to it.

Its ACP mode is a layer over the same server, and hides summaries, signatures and the causes of
failures. The server listens on loopback, and answers only to a password made for this one process.
"""

import importlib
import re
import socket
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
import trio

from omni_daemon.engines.base import Environment
from omni_daemon.engines.common.errors import quoted, understanding
from omni_daemon.engines.opencode.errors import of_start, problem_of
from omni_daemon.engines.opencode.password import password_variables
from omni_daemon.engines.opencode.records import Fault, Json, Shape
from omni_daemon.system.processes import Child, open_child
from omni_protocol import limits
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")

_HOST = "127.0.0.1"
_LISTENING = re.compile(rb"listening on (http://127\.0\.0\.1:\d+)")
_START_SECONDS = 60


class News(Shape):
    """One event of the server's stream."""

    type: str
    properties: Json = {}


class Server:
    def __init__(self, child: Child, client: "httpx2.AsyncClient") -> None:
        self._child, self._client = child, client

    async def get(self, path: str, answer_type: type[T]) -> T:
        body = await self.call("GET", path)
        with understanding("opencode", path):
            return decode_json(body, answer_type)

    async def call(self, method: str, path: str, body: Any = None) -> bytes:
        content = None if body is None else msgspec.json.encode(body)
        async with self._explaining():
            response = await self._client.request(method, path, content=content)
        if response.is_success:
            return response.content
        try:
            fault = decode_json(response.content, Fault)
        except ValueError:
            message = f"opencode answered {path} with {response.status_code}: {response.text}"
            raise OmniError("unsupported", quoted(message), "`omni doctor` checks it.") from None
        raise OmniError.of(problem_of(fault))

    async def listen(
        self,
        channel: trio.MemorySendChannel[News],
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Passes on the server's events, and raises `OmniError` when they end."""
        import httpx2

        async with self._explaining(), self._client.stream("GET", "/event") as response:
            async for event in httpx2.EventSource(response, limits.FRAME_BYTES):
                with understanding("opencode", "an event"):
                    news = decode_json(event.data.encode(), News)
                if news.type == "server.connected":
                    task_status.started()
                else:
                    await channel.send(news)
        raise await self._child.exit_error()

    @asynccontextmanager
    async def _explaining(self) -> AsyncIterator[None]:
        import httpx2

        try:
            yield
        except httpx2.HTTPError:
            raise await self._child.exit_error() from None


def _free_port() -> int:
    """Left to choose, opencode takes the port at which the user's own server is expected."""
    with socket.create_server((_HOST, 0)) as probe:
        port: int = probe.getsockname()[1]
    return port


@asynccontextmanager
async def open_server(command: Sequence[str], cwd: str, env: Environment) -> AsyncIterator[Server]:
    login = password_variables()
    serve = [*command, "serve", "--hostname", _HOST, "--port", str(_free_port()), "--mdns=false"]
    async with open_child(serve, cwd, {**env, **login}) as child, trio.open_nursery() as nursery:
        # The import would block the loop, so a thread does it while opencode starts.
        await trio.to_thread.run_sync(importlib.import_module, "httpx2")
        import httpx2

        address = await _address(child)
        nursery.start_soon(_discard_output, child)
        async with httpx2.AsyncClient(
            base_url=address,
            auth=(login["OPENCODE_SERVER_USERNAME"], login["OPENCODE_SERVER_PASSWORD"]),
            headers={"Content-Type": "application/json", "Accept-Encoding": "identity"},
            timeout=None,
            # The server closes idle connections, and a request must not meet one as it closes.
            limits=httpx2.Limits(max_keepalive_connections=0),
            # Plain HTTP needs no certificates, which are slow to load.
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=False,
        ) as client:
            yield Server(child, client)
        nursery.cancel_scope.cancel()


async def _address(child: Child) -> str:
    with trio.move_on_after(_START_SECONDS):
        async for line in child.lines:
            if found := _LISTENING.search(line):
                return found[1].decode()
        raise OmniError.of(of_start((await child.exit_error()).problem))
    message = f"opencode did not start within {_START_SECONDS} seconds."
    raise OmniError("engine_died", message, "Run `opencode serve` by itself to see why.")


async def _discard_output(child: Child) -> None:
    """A plugin may print, and would stop once the pipe is full."""
    async for _ in child.stdout:
        pass
