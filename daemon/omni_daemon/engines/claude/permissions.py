"""Claude Code's permission requests and questions, and the answers to them."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from omni_daemon.engines.claude.settings import READING_TOOLS
from omni_daemon.engines.common.diffs import file_diff
from omni_daemon.engines.common.permissions import as_json, denial, one_line
from omni_daemon.engines.events import Asked
from omni_protocol import limits
from omni_protocol.settings import Answer, Permissions, Question


class ToolRequest(Struct, kw_only=True):
    subtype: str
    tool_name: str = ""
    input: dict[str, Any] = {}
    callback_id: str = ""
    tool_use_id: str | None = None
    agent_id: str | None = None
    description: str | None = None
    decision_reason_type: str | None = None
    """This is set if a rule, a sensitive file or another directory caused the request."""
    suppress_always_allow_rule: bool = False
    permission_suggestions: list[dict[str, Any]] | None = None

    @property
    def questions(self) -> tuple[Question, ...]:
        if self.tool_name != "AskUserQuestion":
            return ()
        return tuple(
            Question(item["question"], tuple(option["label"] for option in item.get("options", ())))
            for item in self.input["questions"]
        )


def standing_answer(
    request: ToolRequest, permissions: Permissions, is_planning: bool = False
) -> Answer | None:
    """Returns the answer that the mode gives without asking anybody."""
    if permissions == "read-only" and request.tool_name not in READING_TOOLS:
        return Answer(allow=False, reason="This session is read-only.")
    if permissions != "all" or request.questions:
        return None
    # Claude Code leaves plan mode's limits to whoever answers.
    if is_planning and request.tool_name not in (*READING_TOOLS, "ExitPlanMode"):
        return Answer(allow=False, reason="Plan mode changes nothing. Finish the plan first.")
    return Answer(allow=True)


def response(request: ToolRequest, answer: Answer) -> dict[str, Any]:
    if not answer.allow:
        return {"behavior": "deny", "message": denial(answer.reason)}
    texts = [question.text for question in request.questions]
    replies = {"answers": dict(zip(texts, answer.replies, strict=False))} if texts else {}
    return {"behavior": "allow", "updatedInput": request.input | replies}


def asked(request_id: str, request: ToolRequest) -> Asked:
    """Reads the file that a `Write` would replace."""
    if questions := request.questions:
        detail = "\n".join(question.text for question in questions)
        return Asked(
            id=request_id,
            summary=one_line(detail),
            detail=detail,
            grant=None,
            questions=questions,
            call_id=request.tool_use_id,
        )
    subject, detail = _description(request)
    summary = one_line(f"{request.tool_name}: {subject}")
    return Asked(
        id=request_id,
        summary=summary,
        detail=detail,
        grant=_grant(request),
        call_id=request.tool_use_id,
    )


def _description(request: ToolRequest) -> tuple[str, str]:
    match request.tool_name, request.input:
        case "Bash", {"command": str(command)}:
            unconfined = request.input.get("dangerouslyDisableSandbox")
            return command, f"# Outside the sandbox\n{command}" if unconfined else command
        case "Write", {"file_path": str(path), "content": str(new)}:
            return path, file_diff(path, present_text(path), new)
        case "Edit", {"file_path": str(path), "old_string": str(old), "new_string": str(new)}:
            before = present_text(path)
            if not old or old not in before:  # Claude Code also matches other quotes and newlines.
                return path, file_diff(path, old, new)
            count = -1 if request.input.get("replace_all") else 1
            return path, file_diff(path, before, before.replace(old, new, count))
        case "ExitPlanMode", {"plan": str(plan)}:
            return "carry out this plan", plan
    arguments = as_json(request.input)
    return request.description or arguments, arguments


def _grant(request: ToolRequest) -> str | None:
    """Limits a grant to what was shown: the same command, file, site or MCP tool."""
    tool = request.tool_name
    suggestions = request.permission_suggestions or []
    match tool, request.input:
        case _ if request.suppress_always_allow_rule:
            return None
        case "Bash", _:
            return f"Bash: {_description(request)[1]}"
        case "Write" | "Edit", {"file_path": str(path)}:
            modes = [suggestion.get("mode") for suggestion in suggestions]
            if modes == ["acceptEdits"] and request.decision_reason_type is None:
                return "file changes in the session's directory"
            return f"changes to {path}"
        case "ExitPlanMode", _:
            return None
    rules = [
        f"{rule.get('toolName')}: {rule['ruleContent']}" if "ruleContent" in rule else tool
        for suggestion in suggestions
        for rule in suggestion.get("rules", ())
    ]
    return ", ".join(rules) or None


def present_text(path: str) -> str:
    try:
        if not Path(path).is_file():
            return ""
        with open(path, encoding="utf-8", errors="replace", newline="") as file:
            return file.read(limits.TEXT_BYTES)
    except (OSError, ValueError):
        return ""
