"""Which way of logging in Gemini uses. Only settings and the names of variables are read."""

from omni_daemon.engines.base import Launch
from omni_daemon.engines.gemini import settings

_KEY = "gemini-api-key"
_ACCOUNTS = {
    "oauth-personal": "your Google login",
    "vertex-ai": "your Vertex AI project",
    "compute-default-credentials": "this machine's Google Cloud account",
    "cloud-shell": "this machine's Google Cloud account",
    "gateway": "the gateway that Gemini is set to use",
}


def _in_settings(launch: Launch) -> str | None:
    chosen = settings.value(settings.layers(launch), "security", "auth", "selectedType")
    return str(chosen) if chosen else None


def _by_variables(launch: Launch) -> str | None:
    """Follows Gemini's own order, in which an API key comes after every explicit choice."""
    if launch.env.get("GOOGLE_GENAI_USE_GCA") == "true":
        return "oauth-personal"
    if launch.env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return "vertex-ai"
    return _KEY if launch.env.get("GEMINI_API_KEY") else None


def variables(launch: Launch) -> dict[str, str]:
    """A variable is enough for a new session, but loading one needs a chosen way to log in."""
    implied = None if _in_settings(launch) else _by_variables(launch)
    if implied is None or launch.env.get("GEMINI_CLI_AUTH_OVERRIDE"):
        return {}
    return {"GEMINI_CLI_AUTH_OVERRIDE": implied}


def _way(launch: Launch) -> str | None:
    override = launch.env.get("GEMINI_CLI_AUTH_OVERRIDE")
    return override or _in_settings(launch) or _by_variables(launch)


def is_by_key(launch: Launch) -> bool:
    return _way(launch) in (_KEY, None)


def is_by_google_login(launch: Launch) -> bool:
    return _way(launch) not in (_KEY, "vertex-ai", "gateway", None)


def login_hint(launch: Launch) -> str:
    """Google has refused personal logins to Gemini CLI since June 2026."""
    way = _way(launch)
    if way == "oauth-personal":  # While it is chosen, Gemini ignores a key.
        return (
            "A personal Google login no longer works with Gemini CLI: set GEMINI_API_KEY, and "
            "choose the key with /auth in `gemini`. With a Code Assist licence, log in again there."
        )
    if way in _ACCOUNTS:
        return f"Check {_ACCOUNTS[way]}, or choose an API key with /auth in `gemini`."
    return "Set GEMINI_API_KEY to a key from https://aistudio.google.com/apikey."


def account(launch: Launch) -> str | None:
    if (way := _way(launch)) == _KEY:
        is_exported = launch.env.get("GEMINI_API_KEY")
        return "the API key in GEMINI_API_KEY" if is_exported else "the API key that Gemini finds"
    return _ACCOUNTS.get(way or "")
