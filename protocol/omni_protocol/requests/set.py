from msgspec import Struct

from omni_protocol.requests import Request
from omni_protocol.requests.new import Settled
from omni_protocol.settings import Permissions, Settings, ThinkingLevel
from omni_protocol.views import Menu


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
    new: Settings | None = None
    """Answer for a new session with these settings instead."""


class GetMenu(Request[Menu], kw_only=True):
    """Asks the engine for its commands, skills and models, without a turn or a model request.

    It answers for the session that a `Send` with these fields would go to.
    """

    method = "session.menu"
    slow = True

    session: str | None = None
    new: bool = False
    newest: bool = False
    settings: Settings = Settings()


class ListGrants(Request[list[str]], kw_only=True):
    """Lists what the user has allowed for the whole session."""

    method = "grants.list"
    effect = "reads"

    session: str | None = None


class RevokeGrants(Request[None], kw_only=True):
    """Takes back all that was allowed for the whole session."""

    method = "grants.revoke"

    session: str | None = None


class Set(Request[Settled], kw_only=True):
    """Changes settings, the engine included. During a turn only the name and the mode can."""

    method = "session.set"

    session: str | None
    settings: Settings


class ListEngines(Request[list[str]], kw_only=True):
    """Lists the names of the built-in and configured engines."""

    method = "engine.list"
    effect = "reads"
