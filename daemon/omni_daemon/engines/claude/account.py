"""Who pays for a turn of Claude Code. No file with credentials is opened to find out."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from omni_daemon.engines.base import Launch
from omni_daemon.engines.claude.paths import managed_settings, own_folder
from omni_daemon.engines.claude.state_file import choices
from omni_daemon.engines.common.settings_files import contents
from omni_protocol.decoding import decode_json

KEY = "ANTHROPIC_API_KEY"
_KEY_FOR_TOOLS = "OMNI_TOOLS_ANTHROPIC_API_KEY"
_SHELL_SETUP = "CLAUDE_ENV_FILE"
_REMEMBERED_CHARACTERS = 20
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "your Amazon Bedrock account",
    "CLAUDE_CODE_USE_VERTEX": "your Google Vertex AI account",
    "CLAUDE_CODE_USE_FOUNDRY": "your Microsoft Foundry account",
}


class _Settings(Struct, rename="camel"):
    env: dict[str, Any] = {}
    api_key_helper: str | None = None


def account(launch: Launch) -> str:
    """Names who pays, trying the ways to log in in Claude Code's own order."""
    env = _variables(launch)
    for name, cloud in _CLOUDS.items():
        if env.get(name, "").lower() in ("1", "true", "yes", "on"):
            return cloud
    if env.get("ANTHROPIC_AUTH_TOKEN"):
        return "the token in ANTHROPIC_AUTH_TOKEN"
    is_rejected = bool(rejected_key(launch))
    if env.get(KEY) and not is_rejected:
        return f"the API key in {KEY}"
    if any(settings.api_key_helper for settings in _settings(launch)):
        return "the API key that apiKeyHelper prints"
    if env.get("CLAUDE_CODE_OAUTH_TOKEN"):
        return "the subscription of CLAUDE_CODE_OAUTH_TOKEN"
    return "your Claude Code login" + (f" (you rejected {KEY} there)" if is_rejected else "")


def rejected_key(launch: Launch) -> str | None:
    """Returns the key that the user rejected in Claude Code, which `--print` would use anyway."""
    if not (key := _variables(launch).get(KEY)):
        return None
    answers = choices(launch.env).custom_api_key_responses
    end = key.strip()[-_REMEMBERED_CHARACTERS:]
    return key if end in answers.rejected and end not in answers.approved else None


def key_for_tools(launch: Launch, key: str, folder: Path) -> dict[str, str]:
    """Variables that give the agent's commands a key which Claude Code itself is not given."""
    lines = [f'export {KEY}="${_KEY_FOR_TOOLS}"']
    if theirs := launch.env.get(_SHELL_SETUP):
        lines.append(f"[ ! -f {shlex.quote(theirs)} ] || . {shlex.quote(theirs)}")
    (setup := folder / "shell-setup").write_text("\n".join(lines), encoding="utf-8")
    return {_KEY_FOR_TOOLS: key, _SHELL_SETUP: str(setup)}


def _variables(launch: Launch) -> dict[str, str]:
    env = dict(launch.env)
    for settings in _settings(launch):
        env |= {name: str(value) for name, value in settings.env.items()}
    return env


def _settings(launch: Launch) -> Iterator[_Settings]:
    """Reads the settings files. Later files override earlier ones."""
    files: list[Path | str] = [own_folder(launch.env) / "settings.json"]
    if launch.trusted:
        files += [f"{launch.cwd}/.claude/settings{kind}.json" for kind in ("", ".local")]
    for _, data in contents([*files, *managed_settings(launch.env)]):
        with suppress(ValueError):
            yield decode_json(data, _Settings)
