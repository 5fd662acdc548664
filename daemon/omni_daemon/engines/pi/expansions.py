"""What pi makes of a prompt. It rewrites the text for a template or a skill, and scales images.

So its expansions take the place of what was typed, where other engines' come beside it.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from omni_daemon.engines.pi.records import KIND
from omni_protocol.messages import Attachment, Expansion, Message, Part, Text, expansion_of

_MARK = Expansion(engine=KIND)


def changes(sent: Message, got: Message) -> Iterator[Text | Attachment]:
    """Yields what the model got where it differs from what pi was sent."""
    if got.text != sent.text:
        name = sent.text.split()[0] if sent.text.startswith("/") else "the prompt as pi sent it"
        yield Text(got.text, name, _MARK)
    if [each.data for each in _images(got)] != [each.data for each in _images(sent)]:
        yield from (replace(each, expansion=_MARK) for each in _images(got))


def as_delivered(parts: Sequence[Part]) -> list[Part]:
    """Leaves out the typed text if pi rewrote it, and likewise the images."""
    rewritten = {type(part) for part in parts if expansion_of(part)}
    return [part for part in parts if expansion_of(part) or type(part) not in rewritten]


def _images(message: Message) -> list[Attachment]:
    return [part for part in message.parts if isinstance(part, Attachment)]
