"""Saying what a plan did: to the user now, and in the log for later."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from omni_daemon.features.edit_history.targets import Subject
from omni_daemon.history import omissions
from omni_daemon.history.message_diff import changed_lines
from omni_daemon.history.outline import Row, message_of, messages_in
from omni_daemon.history.ranges import spans
from omni_daemon.history.rewritten import Rewritten
from omni_daemon.history.steps import Borrowing, Parsed
from omni_protocol.requests.edit_history import (
    Applied,
)

_MOST_SPANS = 6
# The loss of this many tokens shows in the size, and so needs an explanation.
_MUCH_REASONING = 1000
_QUOTED_CHARACTERS = 60
_NOUNS = {"user": "prompt", "assistant": "reply", "tool": "tool output"}


def applied(subject: Subject, parsed: Parsed, result: Rewritten, dry_run: bool) -> Applied:
    messages = messages_in(subject.rows)
    notices = parsed.notices + result.notices + _file_notices(subject, result)
    before, after = subject.size(), subject.size(result)
    if after.unsent_reasoning - before.unsent_reasoning >= _MUCH_REASONING:
        notices.append(
            "The model's reasoning from the first change on is left out too, since it is signed "
            "for the history as it was."
        )
    if unlisted := len(omissions.unlisted(parsed, len(messages))):
        notices.insert(0, f"Messages dropped because they are not listed in the plan: {unlisted}.")
    return Applied(
        session=subject.target.session,
        changed=result.changed,
        summary=result.summary,
        tokens_before=before.tokens,
        tokens_after=after.tokens,
        changes=_changes(messages, result) if dry_run else [],
        notices=notices,
        unlisted=unlisted,
        replaced=sum(result.occurrences),
        diff="".join(f"{line}\n" for line in _diff(messages, result)) if dry_run else "",
    )


def _changes(messages: Sequence[Row], result: Rewritten) -> list[str]:
    added = [f"added [{row.kind}] {row.preview}" for rows in result.added.values() for row in rows]
    fates = [*result.fates.items(), *((index, "masked") for index in result.masked)]
    return [f"{fate} {i} [{messages[i].kind}] {messages[i].preview}" for i, fate in fates] + added


def _diff(messages: Sequence[Row], result: Rewritten) -> Iterator[str]:
    for index, fate in result.fates.items():
        row = result.successors.get(index)
        if row and row.key in result.made and fate not in ("trimmed", "squashed"):
            old, new = (message_of(each, result.load) for each in (messages[index], row))
            lines = list(changed_lines(old, new))
            is_reasoning = fate == "changed" and not lines
            yield f"@@ {index} [{new.role}]{' loses its reasoning' if is_reasoning else ''} @@"
            yield from lines
    for before, after in result.changed_summaries:
        for old, new in zip(before.replacement, after.replacement, strict=True):
            if old.synthetic and old is not new:
                yield "@@ summary @@"
                yield from changed_lines(old, new)
    for index, rows in result.added.items():
        for row in rows:
            place = f"before {index}" if index < len(messages) else "at the end"
            yield f"@@ new [{row.kind}], {place} @@"
            yield from changed_lines(None, message_of(row, result.load))


def _file_notices(subject: Subject, result: Rewritten) -> list[str]:
    """Warns that dropping a tool call leaves the files that it changed as they are."""
    messages = messages_in(subject.rows)
    dropped = (messages[index] for index, fate in result.fates.items() if fate == "dropped")
    notices = []
    for row in dropped:
        if row.kind == "assistant" and row.calls:
            changed = subject.changed_files(subject.message(row))
            if changed:
                return [
                    "You dropped tool calls of a turn that changed files, and those files stay as "
                    "they are. `omni rerun --files` goes back to a message with its files."
                ]
            if changed is None:
                notices = ["Any files that the dropped tool calls changed stay as they are."]
    return notices


def for_the_log(subject: Subject, parsed: Parsed, result: Rewritten) -> str:
    """Names the messages and not their words, so that a dropped secret does not linger here."""
    messages = messages_in(subject.rows)
    indexes_by_fate = defaultdict(list)
    for index, fate in result.fates.items():
        if fate not in ("changed", "superseded"):
            indexes_by_fate[fate].append(index)
    pieces = [f"{fate} {_named(messages, indexes)}" for fate, indexes in indexes_by_fate.items()]
    for addition in parsed.additions:
        pieces.append(
            f"picked {addition.name}"
            if isinstance(addition, Borrowing)
            else f"inserted a {_NOUNS[addition.role]}"
        )
    for each, count in zip(parsed.replacements, result.occurrences, strict=True):
        times = "once" if count == 1 else f"{count:,} times"
        pieces.append(f"replaced {_quoted(each.old)} with {_quoted(each.new)} {times}")
    pieces = list(dict.fromkeys(filter(None, (*pieces, result.slim_summary))))
    more = [f"{len(pieces) - _MOST_SPANS} more changes"] if len(pieces) > _MOST_SPANS + 1 else []
    return "; ".join(pieces[:_MOST_SPANS] + more if more else pieces)


def _named(messages: Sequence[Row], indexes: Sequence[int]) -> str:
    kinds = {messages[index].kind for index in indexes}
    noun = _NOUNS[kinds.pop()] if len(kinds) == 1 else "message"
    if len(indexes) == 1:
        return f"{noun} {indexes[0]}"
    nouns, written = "replies" if noun == "reply" else f"{noun}s", list(spans(indexes))
    if len(written) > _MOST_SPANS:
        return f"{len(indexes):,} {nouns} between {indexes[0]} and {indexes[-1]}"
    return f"{nouns} {', '.join(written)}"


def _quoted(text: str) -> str:
    """A text is quoted whole or not at all, so that `redact` can find a secret in it."""
    return (
        f'"{text}"' if len(text) <= _QUOTED_CHARACTERS and text.isprintable() else "a longer text"
    )
