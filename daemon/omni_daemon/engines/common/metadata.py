"""What omni adds to a line of an engine's session file, to know its own message again."""

from typing import Self

import msgspec
from msgspec import Struct

from omni_protocol.messages import Message, Part, Role


class Metadata(Struct, omit_defaults=True):
    """The fields of a `Message` that no engine has a place for."""

    id: str
    time: float
    engine: str | None = None
    model: str | None = None
    synthetic: bool = False
    literal: bool = False
    steer: bool = False

    @classmethod
    def of(cls, message: Message) -> Self:
        return msgspec.convert(message, cls, from_attributes=True)

    def message(self, role: Role, parts: tuple[Part, ...]) -> Message:
        return Message(
            role, parts, **{key: getattr(self, key) for key in Metadata.__struct_fields__}
        )
