"""Who is asking, and what the daemon remembers for them while they are connected."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import BinaryIO

import trio

from omni_daemon.engines.base import Environment
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.hub import Listener
from omni_protocol.errors import OmniError

AGENT = "agent"
"""In the log of revisions, every agent's name begins with this word."""


@dataclass
class Caller:
    """The other end of one socket connection, or of one HTTP request."""

    client: str
    """The name under which its changes appear in the log of revisions."""
    cwd: str | None = None
    env: Environment | None = None
    terminal: str | None = None
    session: str | None = None
    """If this is set, it overrides the terminal's current session."""
    listener: Listener | None = None
    """Events for the caller go here. It is None if the caller cannot receive any."""
    owner: object | None = None
    """The engine that the calling process descends from, if omni started that engine."""
    is_http: bool = False
    trusts_next_folder: bool = False
    """The user gave `--trust`, and no request has named a folder since."""
    exports: dict[int, BinaryIO] = field(default_factory=dict)
    """The exports that the caller has not finished reading, by handle."""
    export_handles: Iterator[int] = field(default_factory=lambda: count(1))
    on_disconnect: ExitStack = field(default_factory=ExitStack)
    """The callbacks on this stack run when the caller hangs up."""

    @property
    def is_agent(self) -> bool:
        return self.owner is not None

    def own_session(self, daemon: Daemon) -> str | None:
        """Returns the session that an agent works in. A person or an aside's engine has none."""
        if not self.is_agent:
            return None
        return next(
            (s.id for s in daemon.live_sessions.values() if s.engine.owns(self.owner)), None
        )

    @contextmanager
    def while_connected(self) -> Iterator[None]:
        """Cancels the body if the caller hangs up. Use it for work that nobody else wants."""
        with trio.CancelScope() as scope:
            self.on_disconnect.callback(scope.cancel)
            yield
        if scope.cancelled_caught:
            raise OmniError("conflict", "The client left.")

    def env_for(self, daemon: Daemon, session_id: str | None) -> Environment | None:
        """Returns the caller's environment, or else that of the session's last sender."""
        live = daemon.live_sessions.get(session_id or "")
        return live.env if self.env is None and live else self.env

    def required_env(self, daemon: Daemon, session_id: str | None) -> Environment:
        if (env := self.env_for(daemon, session_id)) is None:
            hint = "Run the command on the daemon's machine. A program must give `env` in hello."
            message = "An engine needs environment variables, and this client sent none."
            raise OmniError("usage", message, hint)
        return env
