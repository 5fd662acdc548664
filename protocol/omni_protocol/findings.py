"""What `omni doctor` reports."""

from typing import Literal

from msgspec import Struct

from omni_protocol.errors import Problem

Verdict = Literal["ok", "skipped", "warning", "failed"]


class Finding(Struct, kw_only=True):
    subject: str
    """`config`, `store`, `daemon`, or an engine's name, alone or with a word such as `deep`."""
    status: Verdict
    text: str
    fix: str | None = None
    path: str | None = None
    version: str | None = None
    tested_version: str | None = None
    logged_in: bool | None = None
    account: str | None = None
    """Who pays for the engine's turns."""

    @classmethod
    def of(cls, subject: str, problem: Problem, status: Verdict = "failed") -> "Finding":
        return cls(subject=subject, status=status, text=problem.message, fix=problem.hint)
