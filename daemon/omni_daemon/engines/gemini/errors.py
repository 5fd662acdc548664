"""What the errors of Google's API and of its login mean."""

import re
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec.structs import replace

from omni_daemon.engines.base import Remedy
from omni_daemon.engines.gemini.context import attachments
from omni_protocol.errors import ErrorKind, Problem
from omni_protocol.messages import Message

MEDIA_BESIDE = Remedy("media-beside", "a tool's images and PDFs are sent after its result")
"""An alias, or a fallback at the end of a quota, can lead to a model older than Gemini 3."""

_NESTED_MEDIA = "multimodal function response"
_UNPAIRED = "number of function response parts"
_TOO_LARGE = "payload size exceeds"
_BY_WORDS: dict[ErrorKind, str] = {
    "not_logged_in": r"Code Assist for individuals|valid license of this product",
    "reasoning_refused": r"thought.?signature",
    "attachment_refused": r"unsupported mime.?type|mimeType parameter|process input image"
    r"|image is not valid|document has no pages|document contains \d+ pages",
    "context_too_long": rf"input token count|{_TOO_LARGE}",
    "shape_refused": rf"{_NESTED_MEDIA}|{_UNPAIRED}|function (call|response) turn comes"
    r"|parts must not be empty|must have a text parameter",
}


def _says(problem: Problem, pattern: str) -> bool:
    return bool(re.search(pattern, problem.message, re.IGNORECASE))


def classified(problem: Problem, sent: Sequence[Message], login_hint: str) -> Problem:
    """Gives a refusal the kind that leads to its repair."""
    if _says(problem, "exhausted your daily quota"):
        return replace(problem, resets_at=problem.resets_at or _next_quota_day())
    if problem.kind != "provider":
        return problem
    kind = next((kind for kind, signs in _BY_WORDS.items() if _says(problem, signs)), problem.kind)
    # Google sometimes miscounts the results of parallel calls when media stands between them.
    of_tools = [message for message in sent if message.result]
    if (_says(problem, _UNPAIRED) and any(attachments(of_tools))) or (
        _says(problem, _TOO_LARGE) and any(attachments(sent))
    ):
        kind = "attachment_refused"
    return replace(problem, kind=kind, hint=login_hint if kind == "not_logged_in" else problem.hint)


def _next_quota_day() -> float | None:
    """Gemini drops this error's details. Google's daily quotas end at midnight Pacific time."""
    try:
        now = datetime.now(ZoneInfo("America/Los_Angeles"))
    except ZoneInfoNotFoundError:
        return None
    return datetime.combine(now.date() + timedelta(days=1), time(), now.tzinfo).timestamp()


def remedy(problem: Problem, sent: Sequence[Message]) -> Remedy | None:
    if _says(problem, _NESTED_MEDIA):
        return MEDIA_BESIDE
    # Gemini's own tools read images that its API refuses. A reload sends omni's converted copy.
    found = re.search(r"Unsupported MIME type: (image/[\w.+-]+)", problem.message)
    if found and not any(part.media_type == found[1] for part in attachments(sent)):
        return Remedy(f"converted up to {sent[-1].id}", "it is converted")
    return None
