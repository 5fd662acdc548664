"""Claude Code's permission requests, plans, questions and forms, and the answers to them."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from omni_daemon.engines.claude import grants
from omni_daemon.engines.claude.settings import READING_TOOLS
from omni_daemon.engines.claude.wire import Request
from omni_daemon.engines.common import forms
from omni_daemon.engines.common.diffs import file_diff
from omni_daemon.engines.common.permissions import as_json, denial, one_line
from omni_daemon.engines.events import Asked
from omni_protocol import limits
from omni_protocol.messages import first_line
from omni_protocol.settings import Answer, Permissions, Question

READ_ONLY = "This session is read-only."
_PLAN_FIRST = Answer(allow=False, reason="Plan mode changes nothing. Finish the plan first.")
_NO_PLAN = "The model wants to stop planning, and has written no plan."


def standing_answer(request: Request, mode: Permissions, *, is_planning: bool) -> Answer | None:
    """Returns the answer that the mode gives without asking anybody."""
    is_reading = request.tool_name in READING_TOOLS
    if mode == "read-only" and not is_reading:
        return Answer(allow=False, reason=READ_ONLY)
    if request.is_form or request.is_plan or request.tool_name == "AskUserQuestion":
        return None
    # Claude Code leaves plan mode's limits to whoever answers.
    if mode == "all":
        return _PLAN_FIRST if is_planning and not is_reading else Answer(allow=True)
    if mode == "plan":
        # Only a person can tell whether an MCP server's tool writes.
        return None if is_reading or request.tool_name.startswith("mcp__") else _PLAN_FIRST
    is_covered = mode == "edits" and not is_planning and grants.is_plain_edit(request)
    return Answer(allow=True) if is_covered else None


def response(request: Request, answer: Answer) -> dict[str, Any]:
    if request.is_form:
        filled = forms.content(request.requested_schema or {}, answer)
        return {"action": "accept", "content": filled} if answer.allow else {"action": "decline"}
    if not answer.allow:
        words = _plan_refusal(answer.reason) if request.is_plan else denial(answer.reason)
        return {"behavior": "deny", "message": words}
    changes: dict[str, object] = {}
    if texts := [question.text for question in _questions(request)]:
        changes["answers"] = dict(zip(texts, answer.replies, strict=False))
    elif request.is_plan and answer.plan is not None:
        changes["plan"] = answer.plan
    return {"behavior": "allow", "updatedInput": request.input | changes}


def _plan_refusal(reason: str | None) -> str:
    refusal = "The user did not approve the plan, so plan mode goes on."
    return f"{refusal} The user said: {reason}" if reason else refusal


def asked(
    id_: str, request: Request, mode: Permissions, granted: Collection[str], *, is_planning: bool
) -> Asked:
    """Reads the file that a `Write` would replace."""
    call = request.tool_use_id
    if request.is_form:
        detail = "\n".join(filter(None, [request.message, request.url]))
        summary = one_line(f"{request.mcp_server_name} asks: {detail}")
        fields = forms.questions(request.requested_schema or {})
        return Asked(id=id_, summary=summary, detail=detail, questions=fields)
    if request.is_plan:
        plan = str(request.input.get("plan") or "").strip() or _NO_PLAN
        summary = one_line(f"Plan: {first_line(plan).lstrip('# ')}")
        return Asked(id=id_, summary=summary, detail=plan, call_id=call, is_plan=True)
    if questions := _questions(request):
        detail = "\n".join(question.text for question in questions)
        summary = one_line(detail)
        return Asked(id=id_, summary=summary, detail=detail, call_id=call, questions=questions)
    subject, detail = _description(request)
    summary = one_line(f"{request.tool_name}: {subject}")
    once = Asked(id=id_, summary=summary, detail=detail, call_id=call)
    return once if is_planning else grants.with_grant(once, request, mode, granted)


def _questions(request: Request) -> tuple[Question, ...]:
    if request.tool_name != "AskUserQuestion":
        return ()
    return tuple(
        Question(
            text=item["question"],
            options=tuple(option["label"] for option in item.get("options", ())),
            descriptions=tuple(option.get("description", "") for option in item.get("options", ())),
            header=item.get("header", ""),
            multiple=bool(item.get("multiSelect")),
        )
        for item in request.input["questions"]
    )


def _description(request: Request) -> tuple[str, str]:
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
    arguments = as_json(request.input)
    return request.description or arguments, arguments


def present_text(path: str) -> str:
    try:
        if not Path(path).is_file():
            return ""
        with open(path, encoding="utf-8", errors="replace", newline="") as file:
            return file.read(limits.TEXT_BYTES)
    except (OSError, ValueError):
        return ""
