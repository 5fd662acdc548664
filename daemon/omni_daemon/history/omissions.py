"""Telling a message that a plan leaves out on purpose from one that its author forgot."""

from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

from omni_daemon.history.outline import Row, callers
from omni_daemon.history.ranges import spans
from omni_daemon.history.steps import Parsed, Step
from omni_protocol.errors import OmniError

# A plan of a few lines that loses this many messages was written for a part of the history.
_MANY = 10
# Leaving out the last prompt and its reply is a common way to take them back.
_EXCHANGE = 2
_MOST_LINES = 20


def unlisted(plan: Parsed, count: int) -> set[int]:
    """Returns the indexes of the messages that have no line in the plan."""
    return set(range(count)).difference(step.index for step in plan.steps)


def refuse_accidental_drops(plan: Parsed, messages: Sequence[Row], was_offered: bool) -> None:
    """Refuses a plan whose author seems to expect the unlisted messages to stay.

    `was_offered` says that the author began with the full plan, as in the editor.
    """
    if not plan.has_commands or len(plan.steps) == len(messages):
        return
    listed = [step for step in plan.steps if step.index in plan.scope]
    missing = unlisted(plan, len(messages)) - plan.commented
    dropped = {step.index for step in plan.steps if step.verb == "drop"}
    missing -= {result for result, call in callers(messages).items() if call in dropped}
    if missing and (doubt := _reason_for_doubt(plan, listed, missing, was_offered)):
        drops = [f"drop {span}" for span in spans(sorted(missing))]
        raise OmniError(
            "usage",
            f"The plan {doubt}. It would drop every message that it does not list "
            f"({len(missing):,} of {len(plan.scope):,}), so nothing was changed.",
            f"{_how_to_keep(plan, listed, missing)}\nTo drop them, add:\n{_listing(drops)}",
        )


def _reason_for_doubt(
    plan: Parsed, listed: Sequence[Step], missing: Collection[int], was_offered: bool
) -> str | None:
    """Completes the sentence "The plan ...", or returns None if the drops look intended."""
    verbs = {step.verb for step in listed}
    is_mostly_missing = len(missing) > len(listed)
    if plan.ends_mid_line and plan.scope[-1] in missing:
        return "ends in the middle of a line"
    # Removing a line from the full plan drops its message, unless only the changes were left.
    is_full = plan.is_copied and (was_offered or plan.has_legend)
    if is_full and ("pick" in verbs or not ("drop" in verbs or is_mostly_missing)):
        return None
    if "pick" not in verbs:
        return "names only what to change"
    if plan.is_copied and plan.scope[-1] in missing:
        return "lacks its end"
    if "drop" in verbs and not was_offered:
        return "drops some messages by name and says nothing of others"
    if not was_offered and not plan.commented_changes.isdisjoint(missing):
        return "has a command that is commented out"
    unlisted_at_end = plan.scope[-1] - max(step.index for step in listed)
    if verbs != {"pick"} and not was_offered and min(unlisted_at_end, len(missing)) > _EXCHANGE:
        return "changes some messages and stops before the end of the history"
    indexes = [step.index for step in listed]
    is_selection = verbs == {"pick"} and indexes == sorted(indexes)
    if not is_selection and is_mostly_missing and len(missing) >= _MANY:
        return "covers only a small part of the history"
    return None


def _how_to_keep(plan: Parsed, listed: Sequence[Step], missing: Collection[int]) -> str:
    if plan.additions or plan.replacements or plan.slim_line:
        picks = [f"pick {span}" for span in spans(sorted(missing))]
        return f"To keep them, add where they belong:\n{_listing(picks)}"
    return f"To keep them, use this plan:\n{_listing(_completed(listed, missing))}"


def _completed(steps: Sequence[Step], missing: Iterable[int]) -> list[str]:
    """Returns the plan's lines, with a `pick` added for each missing message."""
    pending = sorted(missing, reverse=True)
    merged: list[tuple[str, str, int]] = []
    for step in steps:
        while pending and pending[-1] < step.index:
            merged.append(("pick", "", pending.pop()))
        merged.append((step.verb, f" [{step.role}]" if step.verb == "edit" else "", step.index))
    merged += [("pick", "", index) for index in reversed(pending)]
    return [
        f"{verb} {span}{role}"
        for (verb, role), run in groupby(merged, lambda item: item[:2])
        for span in spans([index for _, _, index in run])
    ]


def _listing(lines: Sequence[str]) -> str:
    more = [f"(and {len(lines) - _MOST_LINES:,} more lines)"] if len(lines) > _MOST_LINES else []
    return "\n".join(f"  {line}" for line in [*lines[:_MOST_LINES], *more])
