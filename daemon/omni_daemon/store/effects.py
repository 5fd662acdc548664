"""What the runtime must do once a transaction has committed.

A transaction only records these, and returns them. So nothing starts for a change that was rolled
back, and no store function touches an engine.
"""

from collections.abc import Mapping

from msgspec import Struct

from omni_daemon.store.chain import Head
from omni_protocol.messages import Message


class StartTurn(Struct, kw_only=True):
    """The store says that this turn is running, so an engine must now be given its prompt."""

    turn_id: str
    prompt: Message | None
    """This is None if the engine began the turn by itself."""
    history: Head
    """The context key of what comes before the prompt."""
    revision: int


class RunCommand(Struct, kw_only=True):
    """The turn that starts with this runs the user's shell command, and no engine."""

    command: str
    seconds: float


class UseEnvironment(Struct, kw_only=True):
    """A message's turn runs in its sender's environment, which is never stored."""

    message_id: str
    env: Mapping[str, str]


class LimitTime(Struct, kw_only=True):
    """The message's turn is stopped after this long, even if its sender has left."""

    message_id: str
    seconds: float


class EndWait(Struct):
    """The turn that waits for a usage limit goes on now, in this environment or else its own."""

    env: Mapping[str, str] | None


class EngineInSync(Struct):
    """A turn ended cleanly, so the engine remembers the history with this context key."""

    history: Head


class EngineOutOfSync(Struct):
    """The history or the settings are no longer those that the engine has."""


class MovedToEngine(Struct):
    """The session has another engine, so what the last one reported is void."""


class Forked(Struct):
    """The session was made from this one, and inherits what it holds in memory."""

    source: str


Effect = (
    StartTurn
    | RunCommand
    | UseEnvironment
    | LimitTime
    | EndWait
    | EngineInSync
    | EngineOutOfSync
    | MovedToEngine
    | Forked
)
