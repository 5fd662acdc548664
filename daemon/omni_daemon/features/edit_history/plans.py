"""Writing the plan for a history, and checking one that has been edited."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from omni_daemon.features.edit_history.targets import Subject
from omni_daemon.history import plan_text
from omni_daemon.history.changes import two_ends
from omni_daemon.history.outline import messages_in
from omni_daemon.history.ranges import parse_range
from omni_daemon.history.replacing import Replacer
from omni_daemon.history.steps import Addition, Insertion, Parsed, Replacement
from omni_daemon.history.turns import is_prompt
from omni_protocol.errors import OmniError
from omni_protocol.requests.edit_history import (
    Checked,
    CheckPlan,
    Editable,
    EditableCall,
    GetPlan,
    Plan,
    Replace,
)

_PREVIOUS_CHARACTERS = 4000


def written(subject: Subject, request: GetPlan) -> Plan:
    text = plan_text.render(subject.rows, subject.target.version or "", _layout(subject, request))
    return Plan(replace(subject.target, range=request.target.range), text)


def _layout(subject: Subject, request: GetPlan) -> plan_text.Layout:
    messages, scale, span = messages_in(subject.rows), subject.scale(), request.target.range
    scope = range(len(messages)) if span is None else parse_range(span, len(messages))
    verbs = {}
    if request.trim_over is not None:
        for index in scope:
            row = messages[index]
            if row.kind == "tool" and scale.of_estimate(row.tokens) > request.trim_over:
                verbs[index] = "trim"
    for word in (each.strip() for words in request.drop for each in words.split(",")):
        dropped = parse_range(word, len(messages))
        if dropped[0] not in scope or dropped[-1] not in scope:
            raise OmniError("usage", f"{word} is outside the range {span}.", "Leave out --range.")
        verbs |= dict.fromkeys(dropped, "drop")
    return plan_text.Layout(
        scope=None if span is None else scope,
        by_turn=request.turns,
        in_ranges=request.in_ranges,
        verbs=verbs,
        replacements=list(map(_replacement, request.replace)),
        slim=request.slim,
        scale=scale,
        tokens=subject.size().tokens,
        files_of=subject.files_of,
    )


def _replacement(asked: Replace) -> Replacement:
    """A mistake in a flag is named here, since its author never sees the plan's lines."""
    replacement = Replacement(old=asked.old, new=asked.new, is_regex=asked.regex)
    Replacer(replacement)
    return replacement


def checked(subject: Subject, request: CheckPlan) -> Checked:
    parsed = subject.parse(request.plan, request.target)
    messages = messages_in(subject.rows)
    replayed = (step.index for step in parsed.steps if step.verb == "replay")
    return Checked(
        target=subject.pinned(request.plan, request.target),
        cancelled=not parsed.has_commands,
        edits=list(_editables(subject, parsed)),
        squashes=parsed.squashes(),
        turns=len([index for index in replayed if is_prompt(messages[index])]),
    )


def _editables(subject: Subject, parsed: Parsed) -> Iterator[Editable]:
    messages = messages_in(subject.rows)

    def shown(index: int) -> str:
        if index < 0:
            return ""
        message = subject.message(messages[index])
        return two_ends(f"[{message.role}] {message.text}", _PREVIOUS_CHARACTERS)

    def inserted(additions: Sequence[Addition], after: int) -> Iterator[Editable]:
        for each in additions:
            if isinstance(each, Insertion) and not each.text:
                yield Editable(each.key, each.role, "", shown(after))

    last_kept = -1
    for step in parsed.steps:
        if step.added:
            yield from inserted(step.added, last_kept)
        if step.verb == "edit":
            message = subject.message(messages[step.index])
            calls = message.calls if step.role == message.role else []
            inputs = [EditableCall(call.name, call.input) for call in calls]
            yield Editable(step.index, step.role, message.own_text, shown(step.index - 1), inputs)
        if step.verb != "drop":
            last_kept = step.index
    yield from inserted(parsed.appended, last_kept)
