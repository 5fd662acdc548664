"""Choosing what a slim masks: all tool outputs and long inputs that the agent is done with."""

import re
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.history.folds import foldable_steps, folded
from omni_daemon.history.masks import can_mask, is_masked_output, split_folds, with_masks
from omni_daemon.history.tokens import NEUTRAL, Scale
from omni_protocol.messages import Cut, Entry, Message, Note, Slim, ToolCall, ToolResult, text_of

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
    is_routine: bool = False
    """It reads, edits, searches or runs a command, so its engine keeps no other record of it."""
    files: tuple[str, ...] = ()
    """Those that it reads or edits."""


Describe = Callable[[ToolCall], Work]


class _Exchange(NamedTuple):
    reply: Message
    call: ToolCall
    answer: Message
    work: Work
    has_failed: bool
    later_prompts: int


def slim_of(
    messages: Sequence[Message],
    describe: Describe,
    scale: Scale = NEUTRAL,
    only: Container[str] | None = None,
    *,
    with_folds: bool = True,
    is_edit: bool = False,
) -> Note | None:
    """Returns the note that slims this context, or None if there is nothing to mask.

    With `only`, it masks no message but those with these ids.
    """
    exchanges = _exchanges(messages, describe)
    old = {each.id for each in messages if only is None or each.id in only}
    old.difference_update(_needed(exchanges))
    foldable = old.difference(_unfoldable(exchanges)) if with_folds else set()
    steps = (step for step in foldable_steps(messages) if all(m.id in foldable for m in step))
    folds = {each.id for step in steps for each in step}
    edits = old.intersection(_finished_edits(exchanges, folds))
    masked = {each.id for each in messages if each.id in old and can_mask(each)} - edits
    if not (masked or edits or folds):
        return None
    before = NEUTRAL.total(messages)
    after = NEUTRAL.total(folded(with_masks(messages, masked, edits), folds))
    if after >= before:
        return None
    sizes = f"from about {scale.of_estimate(before):,} to {scale.of_estimate(after):,} tokens"
    text = f"Slimmed the context {sizes}, by masking old tool outputs and inputs."
    slim = Slim(
        masked=_listed(masked),
        edits=_listed(edits),
        folded=_listed(folds),
        tokens=after,
        is_edit=is_edit,
    )
    return Note("slim", text, slim=slim)


def _listed(ids: set[str]) -> tuple[str, ...]:
    return tuple(sorted(ids))


def slimmed(messages: Iterable[Message], history: Iterable[Entry]) -> list[Message]:
    """Returns the messages as all the slims in their history leave them."""
    masked, edits, folds = set[str](), set[str](), set[str]()
    for entry in history:
        if isinstance(entry, Note) and entry.slim:
            masked.update(entry.slim.masked)
            edits.update(entry.slim.edits)
            folds.update(entry.slim.folded)
        elif isinstance(entry, Cut):
            folds.discard(entry.first)  # An edit may have moved the cut there.
    return folded(with_masks(messages, masked, edits), folds)


def _finished_edits(exchanges: Sequence[_Exchange], folds: Container[str]) -> Iterator[str]:
    """Yields the messages of the steps that only edited files, and succeeded."""
    for _, group in groupby(exchanges, key=lambda each: each.reply.id):
        step = list(group)
        reply = step[0].reply
        if not all(map(_is_finished_edit, step)):
            continue
        # The answer's mask has no ref, so the call must get one.
        if reply.id in folds or can_mask(reply, is_edit=True):
            yield reply.id
            # A long answer may show more, such as a compiler's errors, and gets an ordinary mask.
            yield from (each.answer.id for each in step if not _is_long(each.answer))


def _is_finished_edit(exchange: _Exchange) -> bool:
    """Only the text of its answer tells whether a patch has failed."""
    is_edit = not exchange.work.is_repeatable and isinstance(exchange.call.input, dict)
    return is_edit and not (exchange.has_failed or exchange.answer.synthetic)


def _unfoldable(exchanges: Sequence[_Exchange]) -> Iterator[str]:
    """Engines learn from each tool's last call on a file what the model has seen of it."""
    seen: set[tuple[str, str]] = set()
    for reply, call, answer, work, has_failed, _ in reversed(exchanges):
        files = {(call.name, path) for path in work.files if not has_failed}
        if not (work.is_routine and files <= seen):
            yield reply.id
        # A short answer to a read may only say that the file has not changed.
        if not work.part_of or _is_long(answer):
            seen |= files


def _is_long(answer: Message) -> bool:
    return can_mask(answer) or bool(answer.result and is_masked_output(answer.result))


def _needed(exchanges: Sequence[_Exchange]) -> Iterator[str]:
    """Yields the ids of the messages that the agent may still depend on."""
    repeated: set[Hashable] = set()
    settled: set[Hashable] = set()
    seen_whole: set[Hashable] = set()
    plans: set[str] = set()
    recent_calls = recent_tokens = open_errors = 0
    for reply, call, answer, work, has_failed, later_prompts in reversed(exchanges):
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


def _exchanges(messages: Sequence[Message], describe: Describe) -> list[_Exchange]:
    later_prompts = sum(map(_is_prompt, messages))
    calls: dict[str, tuple[Message, ToolCall]] = {}
    found = []
    for message in messages:
        later_prompts -= _is_prompt(message)
        calls.update((call.id, (message, call)) for call in message.calls)
        if (result := message.result) and result.call_id in calls:
            reply, call = calls[result.call_id]
            work, has_failed = describe(call), _has_failed(result)
            found.append(_Exchange(reply, call, message, work, has_failed, later_prompts))
    return found


def _is_prompt(message: Message) -> bool:
    return message.role == "user" and not message.synthetic


def _has_failed(result: ToolResult) -> bool:
    text = text_of(split_folds(result)[0].content)
    return result.is_error or _EXIT_CODE.search(f"{text[:_ENDS]}\n{text[-_ENDS:]}") is not None
