"""The form of one of the chat's own commands."""

from collections.abc import Callable

from msgspec import Struct


class Command(Struct, kw_only=True):
    run: Callable[..., object]
    help: str
    argument: str = ""
    """The argument's name is in brackets if it is optional."""
    keys: tuple[str, ...] = ()
    key_name: str = ""
