"""The mistakes of a plan that no single line shows."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from operator import attrgetter

from msgspec.structs import replace

from omni_daemon.history.outline import ROLES, Row, callers, messages_in
from omni_daemon.history.steps import Parsed, Step

Fault = tuple[int, str]
"""The number of a line, and what is wrong with it."""


def faults_of_order(plan: Parsed, rows: Sequence[Row]) -> list[Fault]:
    return [*_crossings(plan, rows), *_separated_results(plan.steps, messages_in(rows))]


def _crossings(plan: Parsed, rows: Sequence[Row]) -> Iterator[Fault]:
    """Finds the moves and squashes that cross a /clear or a summary, where text would be lost."""
    dividers = _dividers(rows)
    if not dividers:
        return

    def between(first: int, last: int) -> list[tuple[int, str]]:
        return [(at, kind) for at, kind in dividers if first < at <= last]

    for earlier, step in pairwise(step for step in plan.steps if step.verb != "drop"):
        if step.index < earlier.index and (crossed := between(step.index, earlier.index)):
            what = "a /clear" if "clear" in (kind for _, kind in crossed) else "a summary"
            yield step.line, f"messages {earlier.index} and {step.index} cannot cross {what}"
    for run in plan.squash_runs():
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
        elif row.kind in ("clear", "compaction"):
            dividers.append((index, row.kind))
    return dividers


def _separated_results(steps: Sequence[Step], messages: Sequence[Row]) -> Iterator[Fault]:
    """Finds the tool results that the plan moves away from their calls."""
    kept = [step for step in steps if step.verb != "drop"]
    in_order = sorted(kept, key=attrgetter("index"))
    if kept == in_order and not any(step.added for step in kept):
        return
    in_order = [replace(step, added=()) for step in in_order]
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
        if step.added:
            leader = None
        if step.role != "tool":
            leader = step.index
        elif caller_of.get(step.index) in present and caller_of[step.index] != leader:
            yield step
