"""A prompt or a steer as the line that Claude Code takes."""

from omni_daemon.engines.claude.context import prompt_parts
from omni_daemon.formats.anthropic_blocks import blocks_of
from omni_protocol.messages import Message, Text, is_attached


def prompt_line(uuid: str, prompt: Message) -> dict[str, object]:
    message = {"role": "user", "content": blocks_of(prompt_parts(prompt))}
    line: dict[str, object] = {"type": "user", "uuid": uuid, "message": message}
    return line | {"client_composed": True} if _needs_guard(prompt) else line


def _needs_guard(prompt: Message) -> bool:
    """Whether Claude Code might act on data. The guard also costs the turn its reminders."""
    texts = (part for part in prompt.parts if isinstance(part, Text))
    data = [part.text for part in texts if prompt.literal or is_attached(part)]
    return any("@" in text or text.lstrip().startswith(("/", "!")) for text in data)
