"""The text of an edit-history plan: writing it, and reading it back strictly."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, takewhile
from operator import attrgetter

from msgspec import Struct

from omni_daemon.history.outline import ROLES, Row, callers, context_tokens, messages_in
from omni_daemon.history.tokens import NEUTRAL, Scale
from omni_protocol.errors import OmniError

_VERBS = {
    form: verb for verb in ("pick", "edit", "drop", "trim", "squash") for form in (verb, verb[0])
}
# In `pick 0 1`, the 1 must be an error. Read as the preview, it would silently drop message 1.
_INDEXES = r"([0-9]{1,9})(?:\s*[-–]\s*([0-9]{1,9}))?(?=\s*$|\s*\[|\s+[^-–,.0-9\s])"
_LINE = re.compile(rf"(\S+)\s*(?:{_INDEXES})?\s*(?:\[([^\]]*)\])?\s*(.*)")
_DIVIDERS = {
    "clear": "# ---- /clear: the model gets only what follows ----",
    "compaction": "# ---- compacted: a summary stands in for the above, unless you edit it ----",
}
_LEGEND = """
# {count} messages, about {tokens:,} tokens in the context.
#
# p, pick    keep the message
# e, edit    change its text in the editor; a new [role] here changes its role
# d, drop    remove it; so does removing its line
# t, trim    keep only the two ends of a tool output, and remove attachments
# s, squash  replace a run of messages with a summary
#
# Lines can be reordered, and an index can be a range: drop 4-19
# The text after the role is only for reading. A plan with no commands cancels.
# Made for history {version}
"""
_VERSION = re.compile(r"^# Made for history (\w+)\s*$", re.MULTILINE)
_LEGEND_LINE = re.compile(r"^# (p, pick |Made for history )", re.MULTILINE)
# If the wrong file was given as a plan, every line is an error, so the list is cut short.
_MOST_ERRORS = 100


class Step(Struct, gc=False):
    """What a plan says to do with one message. A line with a range gives a step for each."""

    verb: str
    index: int
    role: str
    line: int


class Parsed(Struct, kw_only=True):
    """A plan that has passed every check, and the clues that `omissions` needs."""

    steps: list[Step]
    notices: list[str]
    commented: set[int] = set()
    """The messages whose `pick` lines are commented out, which is a way to drop them."""
    commented_changes: set[int] = set()
    """The messages for which another command is commented out."""
    is_copied: bool = False
    """At least one line still has the preview that `render` gave it."""
    has_legend: bool = False
    ends_mid_line: bool = False
    """The last line stops inside its preview, so the text was probably cut off."""

    def squashes(self) -> list[list[int]]:
        """Returns the indexes in each run of `squash` lines. Each run becomes one summary."""
        runs = groupby(self.steps, attrgetter("verb"))
        return [[step.index for step in run] for verb, run in runs if verb == "squash"]


def _label(row: Row, size: str) -> str:
    return f"{row.preview}  (~{size})".lstrip()


def _size_in(label: str) -> str:
    """A plan's sizes are not compared, since the estimate follows the model and its counts."""
    return found[1] if (found := re.search(r"\(~([\d,]*)\)?$", label)) else ""


def render(
    rows: Sequence[Row], version: str, trim_over: int | None = None, scale: Scale = NEUTRAL
) -> str:
    """Writes a plan that picks every message, but trims tool results over `trim_over` tokens."""
    lines = []
    index = 0
    for row in rows:
        if row.kind in ROLES:
            tokens = scale.of_estimate(row.tokens)
            label = _label(row, f"{tokens:,}")
            is_large = trim_over is not None and row.kind == "tool" and tokens > trim_over
            lines.append(f"{'trim' if is_large else 'pick'} {index} [{row.kind}] {label}\n")
            index += 1
        elif row.kind in _DIVIDERS:
            lines.append(_DIVIDERS[row.kind] + "\n")
    return "".join(lines) + _LEGEND.format(
        count=index, tokens=context_tokens(rows, scale), version=version
    )


def version_in(text: str) -> str | None:
    """Returns the history that a saved plan is for, so that later messages are not dropped."""
    match = _VERSION.search(text)
    return match[1] if match else None


def parse(text: str, rows: Sequence[Row]) -> Parsed:
    """Reads a plan. If it is wrong, raises one error that lists every mistake."""
    messages = messages_in(rows)
    steps: list[Step] = []
    errors: list[tuple[int, str]] = []
    typed_over: list[int] = []
    first_seen: dict[int, int] = {}
    parsed = Parsed(steps=steps, notices=[], has_legend=_LEGEND_LINE.search(text) is not None)
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
    for number, line in enumerate(lines, 1):
        if len(errors) >= _MOST_ERRORS:
            break
        match = _LINE.match(line.strip())
        if not match:
            continue
        if match[1].startswith("#"):
            commented_verb, span = _commented_out(line, len(messages))
            commented = parsed.commented if commented_verb == "pick" else parsed.commented_changes
            commented.update(span)
            continue
        word, first, last, role, label = match.groups()
        verb, role = _VERBS.get(word.lower()), role and role.strip().lower()
        indexes = range(int(first), int(last or first) + 1) if first else None
        faults = list(_line_errors(word, verb, indexes, role, messages))
        if indexes and indexes[-1] < len(messages):
            if (again := next((i for i in indexes if i in first_seen), None)) is not None:
                faults.append(f"message {again} is already on line {first_seen[again]}")
            else:
                first_seen.update(dict.fromkeys(indexes, number))
        errors += [(number, fault) for fault in faults]
        if verb and indexes and not faults:
            steps += [
                Step(verb=verb, index=i, role=role or messages[i].kind, line=number)
                for i in indexes
            ]
            rendered = _label(messages[indexes[0]], _size_in(label)) if label and not last else None
            if rendered == label:
                parsed.is_copied = True
            elif rendered and verb == "pick" and not rendered.startswith(label):
                typed_over.append(number)
            elif number == len(lines) and parsed.is_copied and label:
                parsed.ends_mid_line = bool(rendered and rendered.startswith(label))
    errors += _crossing_errors(steps, rows)
    errors += _separated_results(steps, messages)
    if errors:
        listing = "".join(f"\n  line {number}: {fault}" for number, fault in sorted(errors))
        raise OmniError("usage", f"The plan has errors, and nothing was changed:{listing}")
    if typed_over:
        where = ", ".join(map(str, typed_over[:10]))
        parsed.notices.append(
            f"Text typed in the plan is ignored (line {where}). Use `edit` to change a message."
        )
    return parsed


def _commented_out(line: str, count: int) -> tuple[str | None, range]:
    """Returns the verb and the indexes of a command that is commented out."""
    match = _LINE.match(line.strip().lstrip("#").strip())
    if not match or not match[2] or not (verb := _VERBS.get(match[1].lower())):
        return None, range(0)
    return verb, range(int(match[2]), min(int(match[3] or match[2]) + 1, count))


def _line_errors(
    word: str, verb: str | None, indexes: range | None, role: str | None, messages: Sequence[Row]
) -> Iterator[str]:
    if verb is None:
        yield f"unknown command {word[:40]!r}; use pick, edit, drop, trim or squash"
    if role is not None and role not in ROLES:
        yield f"unknown role {role[:40]!r}; use user or assistant"
    if indexes is None:
        if verb:
            yield f"{verb} needs an index, such as 3, or a range, such as 4-19"
    elif not indexes:
        yield "the range runs backwards"
    elif indexes[-1] >= len(messages):
        held = f"0 to {len(messages) - 1}" if messages else "there are no messages"
        yield f"index {indexes[-1]} is out of range ({held})"
    elif role in ROLES and verb in ("pick", "trim") and role != messages[indexes[0]].kind:
        was = messages[indexes[0]].kind
        yield f"the role of message {indexes[0]} is {was}; use edit to change it"
    elif role == "tool" and verb == "edit" and any(messages[i].kind != role for i in indexes):
        yield "only the result of a call can have the role tool"


def _crossing_errors(steps: Sequence[Step], rows: Sequence[Row]) -> Iterator[tuple[int, str]]:
    """Finds the moves and squashes that cross a /clear or a summary, where text would be lost."""
    dividers = _dividers(rows)
    if not dividers:
        return

    def between(first: int, last: int) -> list[tuple[int, str]]:
        return [(at, kind) for at, kind in dividers if first < at <= last]

    for earlier, step in pairwise(step for step in steps if step.verb != "drop"):
        if step.index < earlier.index and (crossed := between(step.index, earlier.index)):
            what = "a /clear" if "clear" in (kind for _, kind in crossed) else "a summary"
            yield step.line, f"messages {earlier.index} and {step.index} cannot cross {what}"
    for verb, group in groupby(steps, attrgetter("verb")):
        if verb != "squash":
            continue
        run = list(group)
        first, last = min(step.index for step in run), max(step.index for step in run)
        clears = [at for at, kind in dividers if kind == "clear"]
        start = max((at for at in clears if at <= first), default=0)
        end = min((at for at in clears if at > first), default=None)
        if end is not None and end <= last:
            fault = f"a squash cannot cross the /clear before message {end}; squash one side of it"
            yield run[0].line, fault
            continue
        ahead = takewhile(lambda divider: divider[1] != "clear", between(first, len(rows)))
        covered = max((at for at, _ in ahead), default=0)
        # A squash of all that the summary covers takes its place.
        if covered and not (first == start and last >= covered - 1):
            fault = (
                f"a summary already stands in for messages {start}-{covered - 1}; "
                "squash all of those, or only later ones"
            )
            yield run[0].line, fault


def _dividers(rows: Sequence[Row]) -> list[tuple[int, str]]:
    """Lists each clear and compaction, with the index of the message that follows it."""
    dividers, index = [], 0
    for row in rows:
        if row.kind in ROLES:
            index += 1
        elif row.kind in _DIVIDERS:
            dividers.append((index, row.kind))
    return dividers


def _separated_results(steps: Sequence[Step], messages: Sequence[Row]) -> Iterator[tuple[int, str]]:
    """Finds the tool results that the plan moves away from their calls."""
    kept = [step for step in steps if step.verb != "drop"]
    in_order = sorted(kept, key=attrgetter("index"))
    if kept == in_order:
        return
    caller_of = callers(messages)
    already = {step.index for step in _results_out_of_place(in_order, caller_of)}
    for step in _results_out_of_place(kept, caller_of):
        if step.index not in already:
            caller = caller_of[step.index]
            yield step.line, f"result {step.index} must directly follow its call, message {caller}"


def _results_out_of_place(steps: Sequence[Step], caller_of: dict[int, int]) -> Iterator[Step]:
    present = {step.index for step in steps}
    leader = None
    for step in steps:
        if step.role != "tool":
            leader = step.index
        elif caller_of.get(step.index) in present and caller_of[step.index] != leader:
            yield step
