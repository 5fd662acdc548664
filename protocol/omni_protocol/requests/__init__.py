"""Every operation's parameters and result, by topic. omni_daemon.operations has the same topics."""

from typing import Any, ClassVar, Generic, Literal, TypeVar, get_args

from msgspec import Struct

Result = TypeVar("Result")


class Request(Struct, Generic[Result], omit_defaults=True, forbid_unknown_fields=True):
    """A `session` field takes an id, a unique prefix, a name, or nothing for the current one."""

    method: ClassVar[str]
    effect: ClassVar[Literal["reads", "starts a turn", "changes"]] = "changes"
    """Decides what happens when an agent, not a person, is asking."""
    slow: ClassVar[bool] = False
    """Later requests on the same connection may overtake it. The rest are answered in order."""


def result_type(request: type[Request[Any]]) -> Any:
    return get_args(request.__orig_bases__[0])[0]  # type: ignore[attr-defined]
