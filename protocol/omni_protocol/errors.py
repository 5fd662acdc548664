"""The one error type that crosses the socket."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from omni_protocol.hints import Hint, Suggestion

ErrorKind = Literal[
    "usage",  # the request makes no sense as written
    "not_found",
    "conflict",  # the state forbids it now: a turn runs, or another edit landed
    "too_large",
    "forbidden",
    "needs_approval",  # parked in the inbox
    "untrusted",  # the folder has hooks, servers or settings that the user has not trusted
    "config",
    "store",
    "daemon",  # it cannot be started or reached
    "version",
    "directory_gone",
    "not_installed",
    "unsupported",  # the engine, or this version of it, cannot honour a setting
    "not_logged_in",
    "rate_limit",
    "unknown_model",
    "context_too_long",
    "reasoning_refused",  # reasoning from another login, model or provider
    "shape_refused",  # the order of roles, or the form of tool calls
    "attachment_refused",  # an image or a PDF
    "provider",
    "engine_died",
    "internal",
]


class Problem(Struct, omit_defaults=True):
    """What went wrong (`message`) and what to do next (`hint`)."""

    kind: ErrorKind
    message: str
    hint: str | None = None
    approval: str | None = None
    """The inbox row of a `needs_approval` problem."""
    folder: str | None = None
    """The folder of an `untrusted` problem, to give to `Trust`."""
    suggestions: tuple[Suggestion, ...] = ()
    """The commands that `hint` names, for a client that has its own forms of them."""
    resets_at: float | None = None
    """When the usage limit of a `rate_limit` problem ends, in Unix time, if that is known."""

    def with_hint(self, hint: str | Hint | None) -> "Problem":
        if isinstance(hint, Hint):
            return replace(self, hint=hint.text, suggestions=hint.suggestions)
        return replace(self, hint=hint, suggestions=())


class OmniError(Exception):
    """A failure that the user can act on. Anything else that is raised is a bug."""

    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        hint: str | Hint | None = None,
        approval: str | None = None,
    ) -> None:
        super().__init__(message)
        self.problem = Problem(kind, message, approval=approval).with_hint(hint)

    @classmethod
    def of(cls, problem: Problem) -> "OmniError":
        error = cls(problem.kind, problem.message)
        error.problem = problem
        return error
