from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.requests.new import Settled
from omni_protocol.settings import Permissions, Settings, ThinkingLevel


class Choices(Struct, kw_only=True):
    engines: list[str]
    """The engines that are installed, and the session's own."""
    models: list[str]
    """Aliases, and models that are configured or have answered. Others may work too."""
    default_model: str | None
    """The model that an empty `model` stands for. None leaves the choice to the engine."""
    thinking: tuple[ThinkingLevel, ...]
    permissions: tuple[Permissions, ...]


class GetChoices(Request[Choices], kw_only=True):
    """Returns the values that a menu can offer for a session's settings."""

    method = "session.choices"
    effect = "reads"

    session: str | None = None


class Set(Request[Settled], kw_only=True):
    """Changes settings, the engine included. Only the name can change during a turn."""

    method = "session.set"

    session: str | None
    settings: Settings


class ListEngines(Request[list[str]], kw_only=True):
    """Lists the names of the built-in and configured engines."""

    method = "engine.list"
    effect = "reads"
