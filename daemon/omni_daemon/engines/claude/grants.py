"""What "always" allows. Claude Code suggests a rule, and matches later calls against it itself."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from omni_daemon.engines.claude.wire import Request
from omni_daemon.engines.common.permissions import ALL_EDITS
from omni_daemon.engines.events import Asked
from omni_protocol.settings import Permissions

_RULE = re.compile(r"[\w-]+(\(.+\))?", re.DOTALL)
_SPECIAL = re.compile(r"[\\()]")


def is_rule(grant: str) -> bool:
    return bool(_RULE.fullmatch(grant))


def is_plain_edit(request: Request) -> bool:
    """Whether Claude Code would not have asked in its mode for edits."""
    modes = [suggestion.get("mode") for suggestion in request.permission_suggestions or ()]
    is_edit = request.tool_name in ("Write", "Edit", "NotebookEdit")
    return is_edit and modes == ["acceptEdits"] and request.decision_reason_type is None


def with_grant(
    asked: Asked, request: Request, mode: Permissions, granted: Collection[str]
) -> Asked:
    if request.is_for_once:
        return asked
    if mode == "ask" and is_plain_edit(request):
        return replace(asked, grant=ALL_EDITS, grants_mode="edits")
    rules, exact = _suggested_rules(request), _exact_grant(asked, request)
    # If it asks although it has all these rules, they do not cover the call.
    if all(rule in granted for rule in rules) or exact in granted:
        return replace(asked, grant=exact)
    return replace(asked, grant=", ".join(rules), rules=rules)


def _suggested_rules(request: Request) -> tuple[str, ...]:
    if request.input.get("dangerouslyDisableSandbox"):
        return ()  # A rule would not say that it leaves the sandbox.
    return tuple(
        _rule(rule["toolName"], rule.get("ruleContent"))
        for suggestion in request.permission_suggestions or ()
        if (suggestion.get("type"), suggestion.get("behavior")) == ("addRules", "allow")
        for rule in suggestion["rules"]
    )


def _rule(tool: str, content: str | None) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", content or "")
    return f"{tool}({escaped})" if content else tool


def _exact_grant(asked: Asked, request: Request) -> str | None:
    """Covers only what was shown: the same command, or the same file."""
    match request.tool_name, request.input:
        case "Bash", _:
            return f"Bash: {asked.detail}"
        case "Write" | "Edit", {"file_path": str(path)}:
            return f"changes to {path}"
    return None
