"""Who is asking, and which session they mean."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal

import trio

from omni_daemon.engines.base import Environment
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.hub import Listener
from omni_daemon.store import sessions
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.requests.daemon import Hello

AGENT = "agent"
"""How the log of revisions begins an agent's name."""


@dataclass
class Caller:
    client: str
    """Who the log of revisions says did it."""
    cwd: str | None = None
    env: Environment | None = None
    terminal: str | None = None
    session: str | None = None
    listener: Listener | None = None
    owner: object | None = None
    """The engine that the calling process descends from, if omni started it."""
    is_http: bool = False
    trusts_next_folder: bool = False
    on_leaving: ExitStack = field(default_factory=ExitStack)

    @property
    def is_agent(self) -> bool:
        return self.owner is not None

    def introduce(self, daemon: Daemon, hello: Hello) -> None:
        self.cwd, self.terminal, self.session = hello.cwd, hello.terminal, hello.session
        if not self.is_agent:
            self.client = hello.client
            self.env = None if hello.env is None else daemon.intern(hello.env)
            return
        # An agent chooses neither its name nor the PATH and account that a turn would run with.
        own = self.own_session(daemon)
        self.client = f"{AGENT} in {own}" if own else AGENT
        self.env = daemon.session(own).env if own else None
        if hello.session in (None, ".", (self.env or {}).get("OMNI_SESSION")):
            self.session = own

    def own_session(self, daemon: Daemon) -> str | None:
        """The one that an agent is working in. An aside's engine has none."""
        if not self.is_agent:
            return None
        return next((s.id for s in daemon.live_sessions.values() if s.owns(self.owner)), None)

    @contextmanager
    def while_present(self) -> Iterator[None]:
        """For paid work that only the caller wants: it is given up if they hang up."""
        with trio.CancelScope() as scope:
            self.on_leaving.callback(scope.cancel)
            yield
        if scope.cancelled_caught:
            raise OmniError("conflict", "The client left.")

    def current(self, daemon: Daemon) -> StoredSession | None:
        db = daemon.database.reader
        if self.session and self.session != ".":
            return sessions.find(db, self.session)
        return sessions.current(db, self.terminal, self.cwd) if self.terminal and self.cwd else None

    def newest(self, daemon: Daemon) -> StoredSession | None:
        return sessions.newest_in(daemon.database.reader, self.cwd) if self.cwd else None

    def find(
        self, daemon: Daemon, reference: str | None, purpose: Literal["read", "change"] = "change"
    ) -> StoredSession:
        """Only a read may fall back on a session that another terminal was using."""
        if reference not in (None, "."):
            return sessions.find(daemon.database.reader, reference)
        if record := self.current(daemon):
            return record
        newest = self.newest(daemon)
        if newest is None:
            hint = 'Start one with `omni send "..."`, or name one from `omni ls`.'
            raise OmniError("not_found", "There is no session in this directory.", hint)
        if purpose == "read":
            return newest
        hint = (
            f"Name one. The newest here is {newest.session.id} ({newest.session.title or 'empty'})."
        )
        raise OmniError("usage", "This terminal has no current session in this directory.", hint)

    def make_current(self, writer: Writer) -> None:
        if self.terminal and self.cwd:
            sessions.make_current(writer.db, self.terminal, self.cwd, writer.id)

    def env_for(self, daemon: Daemon, session_id: str | None) -> Environment | None:
        """The caller's own or, if it has none, the one that the session still holds."""
        live = daemon.live_sessions.get(session_id or "")
        return live.env if self.env is None and live else self.env

    def required_env(self, daemon: Daemon, session_id: str | None) -> Environment:
        if (env := self.env_for(daemon, session_id)) is None:
            hint = "Do it on the daemon's machine. A program gives `env` in hello."
            raise OmniError("usage", "This needs an environment to run in, and has none.", hint)
        return env
