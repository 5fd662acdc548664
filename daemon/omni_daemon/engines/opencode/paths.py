"""Where opencode keeps its files."""

from collections.abc import Iterator
from pathlib import Path

from omni_daemon.engines.base import Environment
from omni_daemon.engines.common.settings_files import at_or_above, inside

_CONFIGS = ("opencode.json", "opencode.jsonc")
_IN_A_CONFIG_FOLDER = (
    *_CONFIGS,
    "config.json",
    "package.json",
    *(f"{kind}*/*" for kind in ("agent", "command", "mode", "plugin", "tool")),
    "skill*/*/SKILL.md",
)
_OTHERS_SKILLS = (".claude/skills/*/SKILL.md", ".agents/skills/*/SKILL.md")


def _folder(env: Environment, variable: str, default: str) -> Path:
    return Path(env.get(variable) or Path(env.get("HOME") or Path.home(), default), "opencode")


def data_folder(env: Environment) -> Path:
    return _folder(env, "XDG_DATA_HOME", ".local/share")


def recent_models(env: Environment) -> Path:
    return _folder(env, "XDG_STATE_HOME", ".local/state") / "model.json"


def settings_files(env: Environment, cwd: str) -> Iterator[str]:
    """Lists what opencode reads only as it starts. It reads AGENTS.md for each request."""
    home = env.get("HOME") or Path.home()
    own = _folder(env, "XDG_CONFIG_HOME", ".config")
    for folder in (own, Path(home, ".opencode"), "/etc/opencode", env.get("OPENCODE_CONFIG_DIR")):
        yield from inside(folder, *_IN_A_CONFIG_FOLDER) if folder else ()
    yield from inside(data_folder(env), "auth.json", "mcp-auth.json")
    yield from inside(home, *_OTHERS_SKILLS)
    yield from filter(None, [env.get("OPENCODE_CONFIG"), str(recent_models(env))])
    in_project = (f".opencode/{pattern}" for pattern in _IN_A_CONFIG_FOLDER)
    yield from at_or_above(cwd, *_CONFIGS, *in_project, *_OTHERS_SKILLS)


def tool_outputs(env: Environment) -> Path:
    """Returns the folder in which a tool's whole output is kept if the model gets only a part."""
    return data_folder(env) / "tool-output"


def databases(env: Environment) -> list[Path]:
    """Returns the user's own databases. A build that is no release has one of its own."""
    if chosen := env.get("OPENCODE_DB"):
        return [data_folder(env) / chosen]
    return sorted(data_folder(env).glob("opencode*.db"))
