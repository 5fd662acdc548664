"""opencode's requests for permission and its questions, and the answers that it is given."""

import os
from collections.abc import Iterator
from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common.permissions import ALL_EDITS, are_plain_edits, as_json, one_line
from omni_daemon.engines.events import Asked
from omni_daemon.engines.opencode.records import Json, Shape
from omni_protocol.settings import Answer, Question

Reply = tuple[str, Json]
"""The path and the body of an HTTP request."""


class _Call(Shape):
    call_id: str


class _Option(Shape):
    label: str
    description: str = ""


class _Question(Shape):
    question: str
    header: str = ""
    options: list[_Option] = []
    multiple: bool = False
    custom: bool = True


class Request(Shape, kw_only=True):
    id: str
    session_id: str
    permission: str = ""
    patterns: list[str] = []
    always: list[str] = []
    """The patterns that opencode's own interface offers to allow from then on."""
    metadata: Json = {}
    questions: list[_Question] = []
    tool: _Call | None = None

    @property
    def call_id(self) -> str | None:
        return self.tool.call_id if self.tool else None


def verdict(request: Request, launch: Launch) -> bool | None:
    """Returns whether the permission mode allows it, or None if a person must decide."""
    if request.questions:
        return None
    match launch.permissions:
        case "all":
            return True
        case "read-only":
            return False
        case "edits" if are_plain_edits(_edited(request), launch.cwd):
            return True
    return None


def _edited(request: Request) -> list[Path]:
    """Returns the real paths of an edit. A patch lists its files, and may move them."""
    if request.permission != "edit":
        return []
    files = request.metadata.get("files") or [{"filePath": request.metadata.get("filepath")}]
    names = (file.get(key) for file in files for key in ("filePath", "movePath"))
    return sorted({Path(os.path.realpath(name)) for name in names if name})


def question(request: Request, arguments: Json | None, cwd: str) -> Asked:
    """`arguments` are those of the call, since the request leaves out much of them."""
    if request.questions:
        questions = tuple(
            Question(
                text=each.question,
                options=tuple(option.label for option in each.options),
                descriptions=tuple(option.description for option in each.options),
                header=each.header,
                multiple=each.multiple,
                only_options=bool(each.options) and not each.custom,
            )
            for each in request.questions
        )
        return Asked(
            id=request.id,
            summary=one_line(questions[0].text),
            detail="\n".join(each.text for each in questions),
            questions=questions,
            call_id=request.call_id,
        )
    name, given = request.permission, arguments or request.metadata
    subject = ", ".join(pattern for pattern in request.patterns if pattern != "*")
    if name == "bash" and "command" in given:
        subject = given["command"]
        rest = {key: given[key] for key in given if key not in ("command", "description")}
        detail = f"{subject}\n\n{as_json(rest)}" if rest else subject
        grant = f"{name}: {detail}"
    elif files := _edited(request):
        subject = ", ".join(map(str, files))
        detail = request.metadata.get("diff") or as_json(given)
        grant = ALL_EDITS if are_plain_edits(files, cwd) else f"{name}: {subject}"
    else:
        detail = f"{subject}\n\n{as_json(given)}".strip()
        grant = f"{name}: {subject if name == 'external_directory' else detail}"
    summary = one_line(f"{name}: {subject or as_json(given)}")
    # Its rule for an edit would cover every file, those of git and of engines too.
    rules = () if name == "edit" else tuple(f"{name}({each})" for each in request.always)
    return Asked(
        id=request.id,
        summary=summary,
        detail=detail,
        grant=", ".join(rules) or grant,
        rules=rules,
        grants_mode="edits" if grant == ALL_EDITS else None,
        call_id=request.call_id,
    )


class OpenRequests:
    """The requests that opencode waits on.

    A refusal makes opencode refuse all other requests of that session. So it is held back until
    those have their answers.
    """

    def __init__(self) -> None:
        self.undecided: dict[str, Request] = {}
        self._refused: list[tuple[Request, str | None]] = []

    def answer(self, request_id: str, answer: Answer) -> list[Reply]:
        """It never replies "always", since the session keeps the grants."""
        if not (request := self.undecided.pop(request_id, None)):
            return []
        replies: list[Reply] = []
        if request.questions:
            answers = {"answers": answer.choices or [[reply] for reply in answer.replies]}
            verb, body = ("reply", answers) if answer.allow else ("reject", {})
            replies.append((f"/question/{request_id}/{verb}", body))
        elif answer.allow:
            replies.append((f"/permission/{request_id}/reply", {"reply": "once"}))
        else:
            self._refused.append((request, answer.reason))
        return [*replies, *self._refusals(request.session_id)]

    def _refusals(self, session_id: str) -> Iterator[Reply]:
        waiting = self.undecided.values()
        if any(each.session_id == session_id and not each.questions for each in waiting):
            return
        due = [(each, why) for each, why in self._refused if each.session_id == session_id]
        self._refused = [pair for pair in self._refused if pair not in due]
        if due:
            reasons = "\n".join(dict.fromkeys(why for _, why in due if why))
            body = {"reply": "reject", "message": reasons} if reasons else {"reply": "reject"}
            yield f"/permission/{due[0][0].id}/reply", body
