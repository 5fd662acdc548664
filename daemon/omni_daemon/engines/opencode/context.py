"""What of a context opencode can deliver."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from omni_daemon.engines.base import Adapted
from omni_daemon.engines.opencode.records import KIND
from omni_daemon.history.conversation import stable_id
from omni_daemon.history.tool_ids import with_valid_tool_ids
from omni_protocol.messages import Attachment, Message, Part, Text, Thinking, ToolCall, text_of

# OpenAI's chat completions take no longer ids, and any provider may be behind opencode.
_ID_LENGTH = 40
# The APIs of these providers take attachments in a tool's result, at least for some models.
_TAKE_THEM_IN_RESULTS = (
    "amazon-bedrock",
    "anthropic",
    "google",
    "google-vertex-anthropic",
    "openai",
    "xai",
)

_LEFT_OUT = "opencode takes no attachment in a reply or a failed result. A line of text stands in."
_MOVED = "Attachments of tool results follow them in a user message."
_MAY_MOVE = "For some models, opencode moves a result's attachments to a user message after it."
_OTHER_MODEL = "opencode sends the reasoning of another of its models as ordinary text."


def adapt(context: Sequence[Message], model: str | None = None) -> Adapted:
    notes: dict[str, None] = {}
    valid = with_valid_tool_ids(context, id_length=_ID_LENGTH)
    results = {result.call_id: each for each in valid if (result := each.result)}
    messages = []
    for message in valid:
        if message.role == "user":
            messages.append(message)
        elif message.role == "assistant":
            messages.append(replace(message, parts=tuple(_reply_parts(message, notes))))
            # A result is stored inside its call, so the results have the order of the calls.
            answers = [_result(results[call.id], notes) for call in message.calls]
            messages += _with_attachments_placed(answers, model or "", notes)
    reasoners = {m.model for m in messages if any(isinstance(p, Thinking) for p in m.parts)}
    if reasoners and len({each.model for each in messages if each.model}) > 1:
        notes[_OTHER_MODEL] = None
    return Adapted(messages, list(notes))


def _reply_parts(reply: Message, notes: dict[str, None]) -> Iterator[Part]:
    parts = [_stand_in(part, notes) for part in reply.parts]
    texts = tuple(part for part in parts if isinstance(part, Text))
    if reply.engine != KIND and texts:
        # Some providers get all of a reply's texts run together, in front of its calls.
        parts = [Text(text_of(texts)), *(part for part in parts if not isinstance(part, Text))]
    for part in parts:
        if isinstance(part, ToolCall) and isinstance(part.input, str):
            yield replace(part, input={"input": part.input})
        else:
            yield part


def _result(message: Message, notes: dict[str, None]) -> Message:
    """Gives a result one text, which its attachments follow."""
    result = message.result
    assert result
    content: tuple[Part, ...] = result.content
    if result.is_error:
        content = tuple(_stand_in(part, notes) for part in content)
    files = [part for part in content if isinstance(part, Attachment)]
    return replace(message, parts=(replace(result, content=(Text(text_of(content)), *files)),))


def _with_attachments_placed(
    results: list[Message], model: str, notes: dict[str, None]
) -> list[Message]:
    """Moves them to where opencode would, and with its words, so that the context shows it."""
    outcomes = [message.result for message in results if message.result]
    if not (files := [file for outcome in outcomes for file in outcome.content[1:]]):
        return results
    if model.partition("/")[0] in _TAKE_THEM_IN_RESULTS:
        notes[_MAY_MOVE] = None
        return results
    notes[_MOVED] = None
    moved = Message(
        "user",
        (Text("Attached media from tool result:"), *files),
        id=stable_id("attachments", results[0].id),
        time=results[-1].time,
        synthetic=True,
    )
    pairs = zip(results, outcomes, strict=True)
    return [*(replace(m, parts=(replace(r, content=r.content[:1]),)) for m, r in pairs), moved]


def _stand_in(part: Part, notes: dict[str, None]) -> Part:
    if not isinstance(part, Attachment):
        return part
    notes[_LEFT_OUT] = None
    return Text(f"[attachment left out: {part.name or part.media_type}]")
