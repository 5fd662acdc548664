"""The remedy for a local model whose template wants the user and the model to speak in turns.

pi sends a prompt as a message of its own, so gaps are filled where `chat` would join messages.
"""

from collections.abc import Iterator, Sequence

from omni_daemon.engines.base import Remedy
from omni_daemon.history.conversation import stable_id
from omni_protocol.messages import Message, Role, Text

REMEDY = Remedy("in-turns", "a short message is put between two from the same side")

_FILLERS = {"user": "[Go on.]", "assistant": "[No reply.]"}


def in_turns(context: Sequence[Message]) -> Iterator[Message]:
    """Ends with a reply, since a prompt follows. A reply lasts until it calls no more tools."""
    previous: Message | None = None
    is_models_turn = False
    for message in context:
        if message.role == "user" and is_models_turn:
            yield _filler("assistant", previous or message)
        elif message.role == "assistant" and not is_models_turn:
            yield _filler("user", message)
        yield message
        previous, is_models_turn = message, message.role != "assistant" or bool(message.calls)
    if previous and is_models_turn:
        yield _filler("assistant", previous)


def _filler(role: Role, neighbour: Message) -> Message:
    filler_id = stable_id(REMEDY.name, role, neighbour.id)
    return Message(role, (Text(_FILLERS[role]),), filler_id, neighbour.time, synthetic=True)
