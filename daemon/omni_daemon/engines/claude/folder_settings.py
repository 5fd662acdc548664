"""Says what one of a project's files makes Claude Code run or allow.

Claude Code's files are strict JSON or Markdown, and a file with a repeated key is refused here.
That is why the lenient reader in common/folder_settings.py is not used.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from omni_daemon.engines.common.folder_settings import json_text

UNREADABLE = "contents that omni cannot check"

# These only choose a model, wording or looks, or take something away. The servers that the last
# three name are in .mcp.json, which is checked by itself.
_HARMLESS_SETTINGS = frozenset(
    {
        "$schema",
        "alwaysThinkingEnabled",
        "attribution",
        "autoCompactEnabled",
        "companyAnnouncements",
        "effortLevel",
        "includeCoAuthoredBy",
        "includeGitInstructions",
        "language",
        "model",
        "outputStyle",
        "prefersReducedMotion",
        "respectGitignore",
        "showThinkingSummaries",
        "showTurnDuration",
        "spinnerTipsEnabled",
        "spinnerTipsOverride",
        "spinnerVerbs",
        "syntaxHighlightingDisabled",
        "theme",
        "verbose",
        "disabledMcpjsonServers",
        "enableAllProjectMcpServers",
        "enabledMcpjsonServers",
    }
)
_HARMLESS_PERMISSIONS = ("deny", "ask", "disableBypassPermissionsMode", "disableAutoMode")
_CAUTIOUS_MODES = ("default", "manual", "plan")
_PRIVATE_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|HEADERS)$", re.IGNORECASE)

_FRONT_MATTER = re.compile(r"\A[\s\ufeff]*---(.*?)(?:^---|\Z)", re.DOTALL | re.MULTILINE)
_FIELD_START = re.compile(r"^(?=[^\s#-])", re.MULTILINE)
_FIELD = re.compile(r"""(["']?)([\w. -]+)\1:(.*)""", re.DOTALL)
# YAML takes what begins like this literally, with no escape, alias, tag or merge.
_PLAIN_START = re.compile(r"</?\w|[\w(]")
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
# Authors add fields of their own, which Claude Code ignores. So here the harmful ones are listed.
_ACTIVE_FIELDS = ("hooks", "mcpservers", "allowedtools", "permissionmode")
_SHELL_LINE = re.compile(r"```!([^`]*)|(?<!\S)!`([^`]+)`")


def in_settings(text: str) -> Iterator[str]:
    for key, value in _object(text).items():
        match key, value:
            case _ if key in _HARMLESS_SETTINGS or value in ({}, []):
                pass
            case "disableAllHooks", False:
                pass
            case "hooks", dict():
                for event, groups in value.items():
                    yield from (f"{event} hook: {action}" for action in _actions(groups))
            case "permissions", dict():
                yield from _in_permissions(value)
            case "env", dict():
                yield from (f"variable {word}" for word in _assignments(value))
            case _:
                yield f"{key}: {_shown(value)}"


def in_servers(text: str) -> Iterator[str]:
    for key, value in _object(text).items():
        if key == "mcpServers" and isinstance(value, dict):
            yield from (f"MCP server {name}: {_action(each)}" for name, each in value.items())
        elif key != "$schema":
            yield f"{key}: {_shown(value)}"


def in_schedule(text: str) -> Iterator[str]:
    if tasks := _object(text).get("tasks"):
        yield f"scheduled prompts: {_shown(tasks)}"


def in_prompt(text: str) -> Iterator[str]:
    """Lists what the Markdown file of a skill, a command or an agent would run or allow."""
    if front := _FRONT_MATTER.match(text):
        lines = _COMMENT.sub("", front[1].replace("\r", "\n"))
        for field in filter(str.strip, _FIELD_START.split(lines)):
            found = _FIELD.fullmatch(field)
            if not found:
                if not _is_prose(field):  # YAML has many other ways to spell a key.
                    yield f"front matter: {' '.join(field.split())}"
            elif _normalised(found[2]) in _ACTIVE_FIELDS:
                value = " ".join(found[3].split())
                if value not in ("", "[]", "{}", *_CAUTIOUS_MODES):
                    yield f"{found[2]}: {value}"
    if "!`" in text or "```!" in text:  # This is far quicker than the pattern.
        for block, line in _SHELL_LINE.findall(text):
            yield f"shell command: {(block or line).strip()}"


def _is_prose(field: str) -> bool:
    """Whether this is plain text, such as an `<example>` line, that names no active field."""
    keys = (_normalised(line.partition(":")[0]) for line in field.splitlines() if ":" in line)
    return bool(_PLAIN_START.match(field)) and not any(key in _ACTIVE_FIELDS for key in keys)


def _normalised(key: str) -> str:
    return re.sub(r"[\W_]", "", key).lower()


def _in_permissions(permissions: dict[str, Any]) -> Iterator[str]:
    for key, value in permissions.items():
        is_cautious = key == "defaultMode" and value in _CAUTIOUS_MODES
        if key not in _HARMLESS_PERMISSIONS and not is_cautious and value != []:
            yield f"permissions.{key}: {_shown(value)}"


def _actions(groups: object) -> Iterator[str]:
    for group in groups if isinstance(groups, list) else [groups]:
        match group:
            case {"hooks": list(hooks)}:
                yield from map(_action, hooks)
            case _:
                yield _shown(group)


def _action(table: object) -> str:
    """Returns a hook or a server as a command line or an address, and whatever else would run."""
    match table:
        case {"command": str(command), **rest}:
            env, args = rest.get("env", {}), rest.get("args", [])
            if isinstance(env, dict) and isinstance(args, list) and "url" not in rest:
                return " ".join([*_assignments(env), command, *map(_shown, args)])
        case {"url": str(url), **rest} if "headersHelper" not in rest:
            return url
    return _shown(table)


def _assignments(env: dict[str, Any]) -> Iterator[str]:
    """Hides values that may be the user's keys, since a refusal may end up in a log."""
    for name, value in env.items():
        yield f"{name}={'…' if _PRIVATE_NAME.search(name) else _shown(value)}"


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json_text(value)


def _object(text: str) -> dict[str, Any]:
    """Raises ValueError unless every reader of JSON would take it for the same object."""
    value = json.loads(text.removeprefix("\ufeff").strip() or "{}", object_pairs_hook=_unique)
    if not isinstance(value, dict):
        raise ValueError("It is no object.")
    return value


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError("A key is repeated.")
    return table
