"""Changing a history into what a chat server will really deliver. No I/O."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from omni_daemon.engines.base import Adapted, Remedy
from omni_daemon.formats.openai import OPENAI
from omni_daemon.history.changes import has_attachment, unattached
from omni_daemon.history.conversation import stable_id
from omni_protocol.messages import Message, Part, Text, Thinking, ToolCall, ToolResult

# Histories store these names, so they must not change.
PLAIN = "plain"
"""Only the user and the model speak, in turns. Every chat template takes that."""
NO_SYSTEM = "no-system"
"""As `PLAIN`, and the system instructions go at the start of the first message."""
NO_IMAGES = "no-images"
"""The model cannot see, so every image is left out."""

_AS_TEXT = "tool calls and their results are sent as text"
_IN_TURNS = "messages in a row from one side are joined"
_OPENED = "a short user message comes before the first reply"
_ONE_TEXT = "each message is sent as one text"
_IN_FIRST = "the system instructions begin the first message"
_OPENING = "[The conversation begins.]"


def adapted(context: Sequence[Message], repairs: frozenset[str]) -> Adapted:
    """Adapting its result again changes nothing, so the engine can add a prompt and do that."""
    notes = []
    if any(isinstance(part, Thinking) for message in context for part in message.parts):
        notes.append("Earlier reasoning is not sent back to a chat server.")
    if any(map(_is_reply_with_attachment, context)):
        notes.append("A chat server takes no attachment in a reply, so those are left out.")
        context = [unattached(m) if _is_reply_with_attachment(m) else m for m in context]
    if NO_SYSTEM in repairs:
        notes.append(f"For this server, {_IN_FIRST}.")
    if repairs & {PLAIN, NO_SYSTEM}:
        notes += (f"For this server, {change}." for change in _changes(context))
        return Adapted(_in_turns(OPENAI.fit(_calls_as_text(context))), notes)
    messages = OPENAI.valid(context)
    if {message.id for message in messages} - {message.id for message in context}:
        notes.append("Attachments of tool results follow them in a user message.")
    return Adapted(messages, notes)


def remedy(
    context: Sequence[Message], repairs: frozenset[str], refuses_system: bool
) -> Remedy | None:
    """Cures every fault of shape at once, since a server names only the first that it finds."""
    changes = [] if repairs & {PLAIN, NO_SYSTEM} else _changes(context)
    if refuses_system and NO_SYSTEM not in repairs:
        return Remedy(NO_SYSTEM, " and ".join([_IN_FIRST, *changes]))
    return Remedy(PLAIN, " and ".join(changes)) if changes else None


def with_instructions(messages: Sequence[Message], system: str) -> list[Message]:
    """Puts the system instructions at the start of the first message, which is the user's."""
    return _in_turns([Message("user", (Text(system),)), *messages])


def _is_reply_with_attachment(message: Message) -> bool:
    return message.role == "assistant" and has_attachment(message)


def _changes(context: Sequence[Message]) -> list[str]:
    """Says how the plain form of this history differs from it."""
    sent = OPENAI.fit(_calls_as_text(context))
    roles = [message.role for message in sent]
    changes = []
    if any(message.calls for message in context):
        changes.append(_AS_TEXT)
    if len(list(groupby(roles))) < len(roles):
        changes.append(_IN_TURNS)
    if roles[:1] == ["assistant"]:
        changes.append(_OPENED)
    if not changes and any(_joined(message.parts) != message.parts for message in sent):
        changes.append(_ONE_TEXT)
    return changes


def _calls_as_text(context: Sequence[Message]) -> list[Message]:
    numbers: dict[str, int] = {}
    count = 0

    def told(part: Part) -> Iterator[Part]:
        nonlocal count
        match part:
            case ToolCall(call_id, name, given):
                numbers[call_id] = count = count + 1
                words = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
                yield Text(f"[Tool call {count}: {name}]\n{words}")
            case ToolResult(call_id, content, is_error):
                yield Text(f"[{'Error' if is_error else 'Result'} of tool call {numbers[call_id]}]")
                yield from content
            case _:
                yield part

    def as_text(message: Message) -> Message:
        parts = tuple(each for part in message.parts for each in told(part))
        return replace(message, role="user" if message.result else message.role, parts=parts)

    return [as_text(each) if each.calls or each.result else each for each in context]


def _in_turns(messages: Sequence[Message]) -> list[Message]:
    turns = []
    if messages and (first := messages[0]).role == "assistant":
        new_id = stable_id("opening", first.id)
        turns.append(Message("user", (Text(_OPENING),), new_id, first.time, synthetic=True))
    for _, group in groupby(messages, lambda message: message.role):
        run = list(group)
        # The engine decides which opaque parts are sent, and all that are left here are for chat.
        engine = next((each.engine for each in run if each.engine == OPENAI.engine), run[0].engine)
        parts = _joined([part for message in run for part in message.parts])
        turns.append(replace(run[0], parts=parts, engine=engine))
    return turns


def _joined(parts: Sequence[Part]) -> tuple[Part, ...]:
    """Makes one text of neighbouring ones, since some servers take only a string as content."""
    joined: list[Part] = []
    for is_text, group in groupby(parts, lambda part: isinstance(part, Text)):
        run = list(group)
        if is_text and len(run) > 1:
            run = [Text("\n\n".join(part.text for part in run if isinstance(part, Text)))]
        joined += run
    return tuple(joined)
