"""How much of a model's window a history may fill."""

from msgspec import Struct

from omni_daemon.attachments.limits import AttachmentLimits
from omni_daemon.history.slimming import Describe
from omni_daemon.history.tokens import NEUTRAL, Scale

# This share of a window is left for an engine's own prompt of unknown size, and for the reply.
_UNKNOWN_SHARE = 0.15
_MOST_UNKNOWN_TOKENS = 25_000
_REPLY_SHARE = 0.125
_MOST_REPLY_TOKENS = 8192


class Reserve(Struct, frozen=True, kw_only=True):
    """What a request needs beside the history."""

    engine: int | None = 0
    """The tokens of the engine's own prompt and tools. None means that they are not known."""
    system: int = 0
    """The tokens of the session's system prompt."""
    for_reply: bool = False
    """An engine that compacts makes room for a reply by itself, and must get the chance to."""

    def of(self, window: int) -> int:
        if self.engine is None:
            own = min(int(window * _UNKNOWN_SHARE), _MOST_UNKNOWN_TOKENS)
        elif self.for_reply:
            own = self.engine + min(int(window * _REPLY_SHARE), _MOST_REPLY_TOKENS)
        else:
            own = self.engine
        if own >= window:
            own = window // 2  # So small a window must have been meant for the history alone.
        return own + self.system


class Recipient(Struct, frozen=True, kw_only=True):
    """The model that a context is measured for."""

    engine: str = ""
    """The engine's name in the configuration."""
    model: str | None = None
    stated_window: int | None = None
    """See `Repair.stated_window`."""
    scale: Scale = NEUTRAL
    reserve: Reserve = Reserve()
    attachment_limits: AttachmentLimits | None = None
    found_room: int | None = None
    """The room that a refusal has shown there to be, which is surer than any reserve."""
    describe_call: Describe | None = None
    """With this, a history that is too large is slimmed before it is cut."""

    def room(self, window: int) -> int:
        """Returns how many tokens the history and the prompt may have together."""
        return self.found_room or window - self.reserve.of(window)


ANYONE = Recipient()
