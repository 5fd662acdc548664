"""Codex's requests for a permission or an answer."""

import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from msgspec import Struct

from omni_daemon.engines.base import Launch
from omni_daemon.engines.codex.records import Json, compact_json
from omni_daemon.engines.codex.rules import rules_for
from omni_daemon.engines.common import forms
from omni_daemon.engines.common.diffs import file_diff
from omni_daemon.engines.common.permissions import are_plain_edits, as_json, one_line
from omni_daemon.engines.events import Asked
from omni_protocol.settings import Answer, Question


class Request(Struct):
    asked: Asked
    respond: Callable[[Answer], Json]


def read_request(
    own_id: str, method: str, params: Json, changes: Sequence[Json], granted: Collection[str] = ()
) -> Request | None:
    """Returns None for a request that omni cannot serve.

    `changes` belong to the request's patch.
    """
    match method:
        case "item/commandExecution/requestApproval":
            return Request(_command(own_id, params, granted), _decision)
        case "item/fileChange/requestApproval":
            return Request(_patch(own_id, params, changes), _decision)
        case "item/permissions/requestApproval":
            return _wider_sandbox(own_id, params)
        case "item/tool/requestUserInput":
            return _questions(own_id, params)
        case "mcpServer/elicitation/request":
            return _elicitation(own_id, params)
    return None


def _decision(answer: Answer) -> Json:
    return {"decision": "accept" if answer.allow else "decline"}


def _lines(*lines: str | None) -> str:
    return "\n".join(filter(None, lines))


def _reason(params: Json) -> str | None:
    return params.get("reason") and f"Reason: {params['reason']}"


def _command(own_id: str, params: Json, granted: Collection[str]) -> Asked:
    command = params.get("command") or ""
    place = params.get("cwd") and f"In: {params['cwd']}"
    wider = params.get("additionalPermissions")
    covered = _lines(command, place, wider and f"With: {compact_json(wider)}")
    grant: str | None = f"Run: {covered}"
    rules: tuple[str, ...] = ()
    if network := params.get("networkApprovalContext"):
        grant = summary = f"Network access to {network['host']}"
        covered = _lines(summary, covered)
    elif params.get("kind", "command") == "command":
        summary = f"Run: {one_line(command)}"
        # Codex proposes no rule for a command that one of the user's own rules asks about.
        proposed = params.get("proposedExecpolicyAmendment")
        if proposed and not wider and grant not in granted:
            rules = rules_for(command, proposed, granted)
            grant = "\n".join(rules) or grant
    else:
        # Input for a running program, or a command that a person must approve every time.
        summary, grant = f"Allow: {one_line(command or params.get('reason') or '')}", None
    detail = _lines(covered, _reason(params))
    return Asked(
        id=own_id,
        summary=summary,
        detail=detail,
        grant=grant,
        rules=rules,
        call_id=params.get("itemId"),
    )


def _diff(change: Json) -> str:
    path, kind, text = change["path"], change["kind"], change["diff"]
    if kind["type"] == "update":
        return f"--- {path}\n+++ {kind.get('move_path') or path}\n{text}"
    # For a whole file Codex gives the content.
    return (
        file_diff(path, "", text)
        if kind["type"] == "add"
        else f"Delete {path}\n{file_diff(path, text, '')}"
    )


def _paths(changes: Sequence[Json]) -> list[str]:
    paths = {path for each in changes for path in (each["path"], each["kind"].get("move_path"))}
    return sorted(filter(None, paths))


def is_plain_edit(method: str, changes: Sequence[Json], launch: Launch) -> bool:
    """Whether the request is for a patch that the mode `edits` covers."""
    real = [Path(os.path.realpath(Path(launch.cwd, path))) for path in _paths(changes)]
    return method == "item/fileChange/requestApproval" and are_plain_edits(real, launch.cwd)


def _patch(own_id: str, params: Json, changes: Sequence[Json]) -> Asked:
    summary = "Edit: " + (", ".join(_paths(changes)) or "files")
    detail = _lines(*map(_diff, changes), _reason(params))
    grant = summary if changes else None
    return Asked(
        id=own_id,
        summary=one_line(summary),
        detail=detail,
        grant=grant,
        call_id=params.get("itemId"),
    )


def _wider_sandbox(own_id: str, params: Json) -> Request:
    wanted = {name: value for name, value in params["permissions"].items() if value}
    summary = f"Widen the sandbox for this turn: {compact_json(wanted)}"
    return Request(
        Asked(
            id=own_id,
            summary=summary,
            detail=_lines(summary, _reason(params)),
            grant=summary,
            call_id=params["itemId"],
        ),
        lambda answer: {"permissions": wanted if answer.allow else {}, "scope": "turn"},
    )


def _question(given: Json) -> Question:
    options = given.get("options") or ()
    return Question(
        text=given["question"],
        options=tuple(each["label"] for each in options),
        descriptions=tuple(each.get("description") or "" for each in options),
        header=given.get("header") or "",
        only_options=bool(options) and given.get("isOther") is False,
    )


def _questions(own_id: str, params: Json) -> Request:
    given = params["questions"]
    questions = tuple(map(_question, given))
    detail = _lines(*(question.text for question in questions))

    def respond(answer: Answer) -> Json:
        pairs = zip(given, answer.replies if answer.allow else (), strict=False)
        return {"answers": {each["id"]: {"answers": [reply]} for each, reply in pairs}}

    asked = Asked(
        id=own_id,
        summary=one_line(detail),
        detail=detail,
        grant=None,
        questions=questions,
        call_id=params["itemId"],
    )
    return Request(asked, respond)


def _elicitation(own_id: str, params: Json) -> Request:
    """Codex asks before it calls an MCP tool, or an MCP server has a form to fill in."""
    server, meta = params["serverName"], params.get("_meta") or {}
    message = params.get("message") or params.get("description") or ""
    schema = params.get("requestedSchema") or {}
    questions = forms.questions(schema)
    if meta.get("codex_approval_kind") == "mcp_tool_call" and "tool_name" in meta:
        summary = f"MCP tool: {server} {meta['tool_name']}"
        arguments = as_json(meta.get("tool_params"))
        asked = Asked(id=own_id, summary=summary, detail=_lines(message, arguments), grant=summary)
    else:
        detail = _lines(message, params.get("url"))
        asked = Asked(
            id=own_id, summary=f"{server}: {one_line(message)}", detail=detail, questions=questions
        )

    def respond(answer: Answer) -> Json:
        if not answer.allow:
            return {"action": "decline"}
        return {"action": "accept", "content": forms.content(schema, answer)}

    return Request(asked, respond)
