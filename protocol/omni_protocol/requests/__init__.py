"""The parameters and the result of every request, with one module for each command.

The daemon answers the requests of VERB.py in omni_daemon/features/*/VERB.py.
"""

from typing import Any, ClassVar, Generic, Literal, TypeVar, get_args

from msgspec import Struct

Result = TypeVar("Result")


class Request(Struct, Generic[Result], omit_defaults=True, forbid_unknown_fields=True):
    """A `session` field takes an id, a unique prefix, a name, or nothing for the current one."""

    method: ClassVar[str]
    effect: ClassVar[Literal["reads", "starts a turn", "changes"]] = "changes"
    """Agents and HTTP callers may make a request that "reads".

    If it "starts a turn", theirs needs a person's approval, and the daemon watches for a hang-up
    while it answers. If it "changes" anything else, theirs is refused.
    """
    slow: ClassVar[bool] = False
    """Later requests on the same connection may overtake a slow one. The rest keep their order."""


def result_type(request: type[Request[Any]]) -> Any:
    return get_args(request.__orig_bases__[0])[0]  # type: ignore[attr-defined]
