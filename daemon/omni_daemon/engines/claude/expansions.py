"""What Claude Code adds to a prompt: what it named with `@`, and a command's or a skill's text.

Each is a line of its own after the prompt's. It becomes a part of the prompt, whose `record` is
that line, so that a new Claude Code sends the same request and knows which files it has read.
What it restores after a compaction is kept in the same way, as a message of its own.
"""

import json
import os
from collections.abc import Collection, Iterator, MutableSequence, Sequence
from typing import Any

from msgspec.structs import replace

from omni_daemon.engines.claude.records import KIND, RawLine, held, is_content, portable, rendered
from omni_daemon.engines.common.expansions import Collector
from omni_daemon.formats.anthropic_blocks import parts_of
from omni_daemon.history import markup
from omni_daemon.history.expansions import as_attachment, expansions_in, with_attachments
from omni_daemon.history.instructions import MENTIONS
from omni_protocol.messages import (
    Attachment,
    Entry,
    Expansion,
    Message,
    Opaque,
    Part,
    Text,
    expansion_of,
    first_line,
    text_of,
)

CUSTOM_COMMAND = "<command-message>"
"""This begins the line of a command or a skill whose text goes to the model."""

_OF_A_PROMPT = MENTIONS | {"selected_lines_in_ide"}
RESTORED = frozenset(
    {"file", "compact_file_reference", "invoked_skills", "plan_file_reference", "task_status"}
)
"""The kinds of attachment with which Claude Code gives back what a summary has left out."""
PLACE = "omniPlace"
"""On a restored line that came before the summary, how many lines came before that one."""


class Expansions(Collector):
    def __init__(self) -> None:
        super().__init__()
        self._command: str | None = None
        """The command whose text may come next."""

    def take(self, raw: RawLine, prompt_id: str | None) -> bool:
        """Must see every line. Says whether it took this one for the unanswered prompt."""
        command, self._command = self._command, None
        added: list[Text | Attachment] = []
        match raw:
            case {"type": "attachment"} if part := mention(portable(raw)):
                added = [part]
            case {"type": "user", "message": {"content": str(content) | list(content)}}:
                parts = parts_of(content)
                if not raw.get("isMeta") and text_of(parts).startswith(CUSTOM_COMMAND):
                    self._command = first_line(markup.plain_words(text_of(parts)))
                elif raw.get("isMeta") and command:
                    added += _command_text(command, parts, portable(raw))
        if not (prompt_id and added):
            return False
        for each in added:
            self.add(prompt_id, each)
        return True


def _command_text(command: str, blocks: Sequence[Part], line: RawLine) -> list[Text]:
    """The first part holds the whole line. A line with an image stays a message of its own."""
    texts = [block.text for block in blocks if isinstance(block, Text)]
    if len(texts) < len(blocks):
        return []
    return [
        Text(text, command, Expansion(engine=KIND, record=None if index else line))
        for index, text in enumerate(filter(str.strip, texts))
    ]


def mention(line: RawLine, kinds: Collection[str] = _OF_A_PROMPT) -> Text | Attachment | None:
    """Returns what the line holds, if it is of one of these kinds, such as an `@name`'s."""
    named = line.get("attachment")
    if not isinstance(named, dict) or str(named.get("type")) not in kinds:
        return None
    name, expansion = _name(named), Expansion(engine=KIND, before=True, record=line)
    match named["type"], named.get("content"):
        case _, {"type": "pdf", "file": {"base64": str(data)}}:
            return Attachment("application/pdf", data, name, expansion)
        case _, {"file": {"base64": str(data), "type": str(media_type)}}:
            return Attachment(media_type, data, name, expansion)
        case _, {"file": {"content": str(text)}}:
            return Text(f"Attached file {name}:\n\n{text}", name, expansion)
        case "directory", str(text):
            return Text(f"Attached directory {name}:\n\n{text}", name, expansion)
        case "selected_lines_in_ide", str(text):
            return Text(f"Selected in {name}:\n\n{text}", name, expansion)
    text = rendered(line) or json.dumps(named, ensure_ascii=False)
    return Text(f"Attached {name}:\n\n{text}", name, expansion)


def _name(named: dict[str, Any]) -> str:
    match named:
        case {"server": str(server), "uri": str(uri)}:
            return f"{server}:{uri}"
        case {"agentType": str(agent)}:
            return f"agent-{agent}"
        case {"skills": list()}:
            return "skills"
        case {"planFilePath": str(path)}:
            return path
    return str(named.get("displayPath") or named.get("filename") or named["type"])


def is_restored(message: Message) -> bool:
    """Whether it holds only what Claude Code restored after a compaction."""
    if not message.synthetic:
        return False
    return not any(map(is_content, message.parts)) and bool(expansions_in(message))


def in_file_order(parts: Sequence[Part]) -> Sequence[Part]:
    """The model gets mentions first, but their lines follow the prompt's and a command's."""
    if len(parts) == 1 or not any(map(is_content, parts)):
        return parts
    return sorted(parts, key=lambda part: bool((found := expansion_of(part)) and found.before))


def as_delivered(context: Sequence[Message]) -> Iterator[Message]:
    """Turns each expansion that Claude Code would not send into an attachment, which it will."""
    for index, message in enumerate(context):
        if not expansions_in(message) or is_restored(message):
            yield message
        elif not any(map(is_content, message.parts)):
            yield with_attachments(message)
        else:
            parts = (_unless_read(part, context[:index]) for part in message.parts)
            yield replace(message, parts=tuple(parts))


def _unless_read(part: Part, earlier: Sequence[Message]) -> Part:
    """Claude Code sends nothing for a file that it has read, even if an edit removed that read."""
    match part, held(part, "line"):
        case Text(), {"attachment": {"type": "already_read_file", "filename": str(path)}}:
            if not any(_reads(message, path) for message in earlier):
                return as_attachment(part)
            return replace(part, text=f"Attached file {part.name}: it was read above.")
    return part


def _reads(message: Message, path: str) -> bool:
    for part in message.parts:
        match held(part, "line"):
            case {"attachment": {"type": "file", "filename": name}} if name == path:
                return True
    return any(os.path.basename(path) in str(call.input) for call in message.calls)


def kept_on_a_reply(part: Part) -> tuple[str, Text | Attachment] | None:
    """Format 1 of the store and of exports has a prompt's mentions on the message after it.

    Returns the prompt's id and its part, if this is one of those.
    """
    match part:
        case Opaque({"line": dict(line)}, str(prompt_id)) if found := mention(line):
            return prompt_id, found
    return None


def move_mentions_in(entries: MutableSequence[Entry]) -> None:
    """Gives the prompts of an export in format 1 their mentions."""
    collector = Collector()
    for entry in entries:
        parts = entry.parts if isinstance(entry, Message) else ()
        for prompt_id, part in filter(None, map(kept_on_a_reply, parts)):
            collector.add(prompt_id, part)
    collector.attach_in(entries)
