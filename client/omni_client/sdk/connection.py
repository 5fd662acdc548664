"""A blocking connection to the daemon. Commands need no event loop, and start faster without."""

import _socket as socket  # `socket` only adds enums, which cost a command about 5%.
import os
import select
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import chdir, suppress
from typing import Any, TypeVar

import msgspec

from omni_client import terminal
from omni_protocol import framing, limits, linux, paths, version
from omni_protocol.errors import OmniError
from omni_protocol.events import Event, Published
from omni_protocol.framing import Frame
from omni_protocol.lines import LineBuffer
from omni_protocol.requests import Request, result_type
from omni_protocol.requests.daemon import Greeting, Hello, Stop
from omni_protocol.requests.trust import Trust

T = TypeVar("T")

_LONGEST_SOCKET_PATH = 100
# How often to check whether a silent daemon is suspended, and the timeout of a hello.
_POLL_SECONDS, _HELLO_SECONDS = 2, 60


class Unresponsive(OmniError):
    """The daemon is there and does not answer, so neither waiting nor starting another helps."""


def _decoded(data: bytes | msgspec.Raw, shape: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=shape)
    except (ValueError, RecursionError) as error:
        message = f"What came from the socket is not omni's protocol: {str(error)[:200]}"
        hint = "Check OMNI_SOCKET if you set it, and that both ends run the same omni."
        raise OmniError("version", message, hint) from None


class Connection:
    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        self.cursor: str | None = None
        """This is the cursor of the last event that `next_event` returned."""
        self.asks_to_trust = False
        """Whether to ask the person at this terminal when a folder needs their trust."""
        self.is_outdated = False
        """Whether the daemon is of an earlier installation, and too busy to be replaced."""
        self._buffer = LineBuffer()
        self._events: deque[Frame] = deque()
        self._last_id = 0

    def call(self, request: Request[T], meanwhile: Callable[[Event], None] | None = None) -> T:
        """Events that come before the answer go to `meanwhile`, or else wait for `next_event`."""
        try:
            return self._call(request, meanwhile)
        except OmniError as error:
            problem = error.problem
            if not (self.asks_to_trust and problem.folder and terminal.ask_to_trust(problem)):
                raise
        self._call(Trust(folder=problem.folder), meanwhile)
        return self._call(request, meanwhile)

    def _call(self, request: Request[T], meanwhile: Callable[[Event], None] | None) -> T:
        self._last_id += 1
        patience = _HELLO_SECONDS if isinstance(request, Hello) else None
        try:
            line = framing.request_line(self._last_id, request.method, request)
        except UnicodeEncodeError:
            hint = "Convert it, for example with iconv."
            raise OmniError("usage", "An argument or a path is not valid UTF-8.", hint) from None
        if len(line) > limits.FRAME_BYTES:
            message = f"The request is over {limits.FRAME_BYTES // limits.MIB} MiB."
            raise OmniError("too_large", message, "Send less at once.")
        with suppress(ConnectionError):  # What it said before it hung up is still to be read.
            self.socket.sendall(line)
        while True:
            while (frame := self._buffered_frame()) is None:
                if not self._wait(self.socket.gettimeout() or patience):
                    hint = f"If that lasts, end the process whose id is in {paths.lock_file()}."
                    raise Unresponsive("daemon", "The daemon does not answer.", hint)
                self._receive()
            if frame.method:
                if not meanwhile:
                    self._events.append(frame)
                elif event := self._event_in(frame):
                    meanwhile(event)
            elif frame.error and frame.id in (self._last_id, None):
                if frame.error.code in (framing.UNKNOWN_METHOD, framing.INVALID_PARAMS):
                    self._require_up_to_date()
                raise OmniError.of(frame.error.data)
            elif frame.id == self._last_id:
                try:
                    result: T = _decoded(frame.result, result_type(type(request)))
                except OmniError:
                    self._require_up_to_date()
                    raise
                return result

    def _require_up_to_date(self) -> None:
        if self.is_outdated:
            hint = (
                "Try again once the turns and jobs in `omni ls` have ended, "
                "or end them with `omni daemon stop`."
            )
            raise OmniError("version", "The daemon from before the upgrade cannot do this.", hint)

    def next_event(self, timeout: float | None = None, also: Sequence[int] = ()) -> Event | None:
        """Returns None on a timeout, or if one of the descriptors in `also` is readable."""
        while True:
            frame = self._events.popleft() if self._events else self._buffered_frame()
            if frame is None:
                if not self._wait(timeout, also):
                    return None
                self._receive()
            elif frame.method and (event := self._event_in(frame)):
                return event

    def _wait(self, timeout: float | None, also: Sequence[int] = ()) -> bool:
        """Whether the daemon, and none of `also`, has something to read in time."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            left = max(0, deadline - time.monotonic())
            descriptors = [self.socket.fileno(), *also]
            ready = select.select(descriptors, [], [], min(left, _POLL_SECONDS))[0]
            if ready or left <= _POLL_SECONDS:
                return ready == descriptors[:1]
            _require_not_suspended()

    def _event_in(self, frame: Frame) -> Event | None:
        try:
            published = msgspec.json.decode(frame.params, type=Published)
        except (ValueError, RecursionError):
            return None  # A newer daemon may have newer events.
        self.cursor = published.cursor or self.cursor
        return published.event

    def wait_until_gone(self) -> None:
        with suppress(ConnectionError):
            while self.socket.recv(limits.MIB):
                pass

    def close(self) -> None:
        self.socket.close()

    def _buffered_frame(self) -> Frame | None:
        if (line := self._buffer.next_line()) is None:
            return None
        frame: Frame = _decoded(line, Frame)
        return frame

    def _receive(self) -> None:
        chunk = b""
        with suppress(ConnectionError):
            chunk = self.socket.recv(limits.MIB // 4)
        if not chunk:
            hint = f"All that it accepted is kept: see `omni ls`. Its log is {paths.log_file()}."
            raise OmniError("daemon", "The connection to the daemon was lost.", hint)
        self._buffer.feed(chunk)


def _require_not_suspended() -> None:
    from omni_client.sdk.autostart import lock_holder

    if not os.environ.get("OMNI_SOCKET") and (pid := lock_holder()) and linux.is_suspended(pid):
        message = f"The daemon (pid {pid}) is suspended, so it cannot answer."
        raise Unresponsive("daemon", message, f"`kill -CONT {pid}` lets it go on.")


def dial() -> Connection | None:
    """Connects to the daemon's socket. Returns None if no daemon listens."""
    path = os.environ.get("OMNI_SOCKET") or paths.socket_file()
    connected = socket.socket(socket.AF_UNIX)
    try:
        if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
            connected.connect(path)
        else:
            with chdir(os.path.dirname(path)):
                connected.connect(os.path.basename(path))
    except (FileNotFoundError, ConnectionError):
        connected.close()
        return None
    except PermissionError as error:
        hint = "It is another user's, or this runs in a sandbox: then ask to run it outside."
        raise OmniError("forbidden", f"Cannot connect to {path}: {error.strerror}.", hint) from None
    return Connection(connected)


def terminal_id() -> str:
    """Returns an id that all commands of one terminal or script share."""
    leader = os.getsid(0)
    if leader == os.getpid():
        leader = os.getppid()  # A program started each command in a session of its own.
    return f"{os.uname().nodename}:{leader}:{linux.start_time(leader)}"


def _is_text(value: str) -> bool:
    return value.isascii() or value == value.encode(errors="replace").decode()


def greet(daemon: Connection, client: str = "cli") -> Greeting:
    cwd = None
    with suppress(FileNotFoundError):
        cwd = os.getcwd()
    env = {name: value for name, value in os.environ.items() if name and _is_text(name + value)}
    session = os.environ.get("OMNI_SESSION") or None
    hello = Hello(
        protocol=version.PROTOCOL,
        client=client,
        cwd=cwd,
        env=None,
        terminal=terminal_id(),
        session=session,
    )
    if os.environ.get("OMNI_SOCKET"):
        # Another machine has no use for this one's PATH and HOME, and no right to its keys.
        greeting = daemon.call(hello)
        if greeting.host != os.uname().nodename:
            return greeting
    hello.env = env
    greeting = daemon.call(hello)
    if greeting.is_agent:
        terminal.leave_unattended()
    return greeting


def greet_unless_stopping(daemon: Connection, client: str = "cli") -> Greeting | None:
    """Says hello. If the daemon is stopping, waits until it has exited and returns None."""
    try:
        return greet(daemon, client)
    except OmniError as error:
        if error.problem.kind != "daemon" or isinstance(error, Unresponsive):
            raise
    if forwarded := os.environ.get("OMNI_SOCKET"):
        hint = "Run `omni daemon start` on the machine that it leads to."
        raise OmniError("daemon", f"No daemon answers behind {forwarded}.", hint)
    daemon.wait_until_gone()
    return None


def connect(client: str = "cli", trust: bool = False) -> Connection:
    """Starts the daemon if need be, and replaces an older one that is idle.

    `trust` trusts the folder of the first request that could start an engine.
    """
    daemon = dial() or _start()
    greeting = greet_unless_stopping(daemon, client)
    is_older = greeting and greeting.build < version.build() and not os.environ.get("OMNI_SOCKET")
    if not greeting or (is_older and _retire(daemon)):
        daemon = _start()
        greet(daemon, client)
    daemon.asks_to_trust = client == "cli"
    if trust:
        daemon.call(Trust())
    return daemon


def _start() -> Connection:
    from omni_client.sdk.autostart import start_daemon

    return start_daemon(dial)


def _retire(daemon: Connection) -> bool:
    try:
        if not daemon.call(Stop(if_idle=True)):
            terminal.notice("omni was upgraded. The daemon is busy, and will restart when idle.")
            daemon.is_outdated = True
            return False
    except OmniError as error:
        if error.problem.kind != "daemon":  # Otherwise another client is replacing it too.
            return False
    daemon.wait_until_gone()
    return True
