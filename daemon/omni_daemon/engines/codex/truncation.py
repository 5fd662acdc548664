"""How Codex shortens text. It reports and saves tool outputs as they were before that."""

from collections.abc import Iterable, Iterator

from omni_protocol.messages import Attachment, Text

_BYTES_PER_TOKEN = 4

USUAL_LIMIT = 10_000
"""The `tool_output_token_limit` of Codex's own models."""


def tokens(text: str) -> int:
    return -(-len(text.encode()) // _BYTES_PER_TOKEN)


def budget(limit: int) -> int:
    """Returns the tokens that a history keeps of one output.

    Codex allows a fifth more for headers.
    """
    return -(-limit * 6 // 5)


def limit_for(needed: int) -> int:
    """Returns a limit whose budget is at least `needed`."""
    return -(-needed * 5 // 6)


def cost(content: Iterable[Text | Attachment]) -> int:
    return sum(tokens(part.text) for part in content if isinstance(part, Text))


def ends(text: str, allowed: int) -> tuple[str, str, str]:
    """Returns what is left of a text that is too long: its head, a marker and its tail."""
    data, half = text.encode(), allowed * _BYTES_PER_TOKEN // 2
    head, tail = (end.decode(errors="ignore") for end in (data[:half], data[-half:]))
    return head, f"…{tokens(text) - allowed} tokens truncated…", tail


def shortened(content: Iterable[Text | Attachment], allowed: int) -> Iterator[Text | Attachment]:
    omitted = 0
    for part in content:
        if not isinstance(part, Text):
            yield part
        elif allowed > 0:
            needed = tokens(part.text)
            yield part if needed <= allowed else Text("".join(ends(part.text, allowed)))
            allowed -= needed
        else:
            omitted += 1
    if omitted:
        yield Text(f"[omitted {omitted} text items ...]")
