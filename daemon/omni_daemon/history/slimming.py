"""Choosing what a slim masks: all tool outputs and long inputs that the agent is done with."""

import re
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.history.masks import can_mask, slimmed
from omni_daemon.history.tokens import NEUTRAL, Scale
from omni_protocol.messages import Message, Note, Slim, ToolCall, ToolResult, text_of

# The recent work is the newest calls, up to this number and size, and always the last step.
_RECENT_CALLS = 10
_RECENT_TOKENS = 5000
_OPEN_ERRORS = 3
# Codex, Gemini and opencode tell of a command's failure only in its output, near one of the ends.
_EXIT_CODE = re.compile(r'(?:exit[ _]code"?:?|exited with code) ?[1-9]', re.IGNORECASE)
_ENDS = 300


class Work(Struct, frozen=True):
    """What a tool call does, in terms that hold for every engine."""

    subject: Hashable
    """A later call with the same subject tries the same thing again."""
    is_repeatable: bool = True
    """That later call then outdates it, as a second run of the tests does and a second edit not."""
    supersedes: Hashable = None
    """For a call that shows the model a whole file, the `part_of` of the calls that it outdates."""
    part_of: Hashable = None
    """For a read, its file."""
    stays: Literal["always", "if newest", "no"] = "no"
    """The user's answers and a skill's instructions always stay, and so does the newest plan."""


Describe = Callable[[ToolCall], Work]


class _Exchange(NamedTuple):
    reply: Message
    call: ToolCall
    answer: Message
    result: ToolResult
    later_prompts: int


def slim_of(
    messages: Sequence[Message],
    describe: Describe,
    scale: Scale = NEUTRAL,
    only: Container[str] | None = None,
) -> Note | None:
    """Returns the note that slims this context, or None if there is nothing to mask.

    With `only`, it masks no message but those with these ids.
    """
    kept = set(_needed(messages, describe))
    old = (each for each in messages if each.id not in kept and (only is None or each.id in only))
    if not (masked := {each.id: each.role for each in old if can_mask(each)}):
        return None
    before, after = NEUTRAL.total(messages), NEUTRAL.total(slimmed(messages, masked))
    if after >= before:
        return None
    sizes = f"from about {scale.of_estimate(before):,} to {scale.of_estimate(after):,} tokens"
    text = f"Slimmed the context {sizes}, by masking old tool outputs and inputs."
    return Note("slim", text, slim=Slim(masked=tuple(masked), tokens=after))


def _needed(messages: Sequence[Message], describe: Describe) -> Iterator[str]:
    """Yields the ids of the messages that the agent may still depend on."""
    exchanges = _exchanges(messages)
    repeated: set[Hashable] = set()
    settled: set[Hashable] = set()
    seen_whole: set[Hashable] = set()
    plans: set[str] = set()
    recent_calls = recent_tokens = open_errors = 0
    for reply, call, answer, result, later_prompts in reversed(exchanges):
        work, has_failed = describe(call), _has_failed(result)
        is_needed = work.stays == "always" or (work.stays == "if newest" and call.name not in plans)
        if has_failed and work.subject not in settled and open_errors < _OPEN_ERRORS:
            open_errors += 1
            yield answer.id
        is_outdated = work.subject in repeated or work.part_of in seen_whole
        if not is_outdated and recent_calls < _RECENT_CALLS and recent_tokens <= _RECENT_TOKENS:
            recent_calls += 1
            recent_tokens += NEUTRAL.of(answer) + NEUTRAL.of(replace(reply, parts=(call,)))
            is_needed |= recent_tokens <= _RECENT_TOKENS
        is_needed |= reply is exchanges[-1].reply and later_prompts <= 1
        if is_needed:
            yield from (reply.id, answer.id)
        settled.add(work.subject)
        if not has_failed:
            plans.add(call.name)
        # A short answer may only say that nothing has changed since the earlier one.
        if not has_failed and (can_mask(answer) or can_mask(reply)):
            if work.is_repeatable:
                repeated.add(work.subject)
            if work.supersedes:
                seen_whole.add(work.supersedes)


def _exchanges(messages: Sequence[Message]) -> list[_Exchange]:
    later_prompts = sum(map(_is_prompt, messages))
    calls: dict[str, tuple[Message, ToolCall]] = {}
    found = []
    for message in messages:
        later_prompts -= _is_prompt(message)
        calls.update((call.id, (message, call)) for call in message.calls)
        if (result := message.result) and result.call_id in calls:
            found.append(_Exchange(*calls[result.call_id], message, result, later_prompts))
    return found


def _is_prompt(message: Message) -> bool:
    return message.role == "user" and not message.synthetic


def _has_failed(result: ToolResult) -> bool:
    text = text_of(result.content)
    return result.is_error or _EXIT_CODE.search(f"{text[:_ENDS]}\n{text[-_ENDS:]}") is not None
