"""Carrying out a checked plan. This computes the new history, and stores nothing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, count
from typing import Any, cast

from msgspec.structs import replace

from omni_daemon.history import summaries_and_cuts
from omni_daemon.history.additions import messages_of
from omni_daemon.history.changes import TRIM_CHARACTERS, edited, in_place_of, trimmed, with_inputs
from omni_daemon.history.expansions import with_attachments, with_expansions
from omni_daemon.history.outline import (
    ROLES,
    Row,
    callers,
    context_tokens,
    message_of,
    messages_in,
)
from omni_daemon.history.replace_pass import apply_replacements
from omni_daemon.history.rewritten import Rewritten
from omni_daemon.history.slim_pass import Slimmer, apply_slim, carry_slims
from omni_daemon.history.steps import Addition, Parsed, Step
from omni_daemon.history.summaries_and_cuts import Load, Successors
from omni_daemon.history.turns import SQUASH_HEADING, is_prompt
from omni_protocol.errors import OmniError
from omni_protocol.messages import Compaction, Cut, Entry, Message, Role, Text, new_message_id

_NOTES = ("note", "aside")
_SUMMARY_OR_CUT = ("compaction", "cut")
# A summary cannot be much shorter than a few sentences, however little it replaces.
_SHORT_SUMMARY_TOKENS = 100


Input = dict[str, Any] | str


def rewrite(
    rows: Sequence[Row],
    plan: Parsed,
    texts: Mapping[int, str],
    load_stored: Load,
    inputs: Mapping[int, Sequence[Input]] | None = None,
    slimmer: Slimmer | None = None,
) -> Rewritten:
    """`texts` is for each edit, squash and insertion, and `inputs` for each edited tool call."""
    result = Rewritten(load_stored=load_stored)
    load, placed, messages = result.load, result.successors, messages_in(rows)
    _carry_out(messages, plan, texts, inputs or {}, result)
    _drop_orphans(messages, placed, result)
    _add(plan, texts, len(messages), result)
    for index in set(range(len(messages))).difference(placed):
        result.fates.setdefault(index, "dropped")
    for index in _moved(list(placed)):
        result.fates.setdefault(index, "moved")
    carried = _carry_summaries_and_cuts(rows, plan, placed, load, result)
    result.rows = _mark_changes(rows, _with_other_rows(rows, result), carried)
    _require_shorter(rows, plan, placed, load, result)
    if plan.replacements:
        apply_replacements(result, plan.replacements)
    carry_slims(messages, result)
    if plan.slim_line and slimmer:
        apply_slim(result, plan.scope, slimmer)
    result.fates = dict(sorted(result.fates.items()))
    pairs = enumerate(zip(rows, result.rows, strict=False))
    result.shared = next(
        (at for at, (a, b) in pairs if a is not b), min(len(rows), len(result.rows))
    )
    return result


def _carry_out(
    messages: Sequence[Row],
    plan: Parsed,
    texts: Mapping[int, str],
    inputs: Mapping[int, Sequence[Input]],
    result: Rewritten,
) -> None:
    """Puts the remaining messages into `result.successors`, in their new order."""
    run_starts = {run[0] for run in plan.squashes()}
    for step in plan.steps:
        row = messages[step.index]
        if step.verb == "drop":
            continue
        if step.verb == "squash":
            result.fates[step.index] = "squashed"
            if step.index not in run_starts:
                continue
            row = result.make(_summary(step.index, texts.get(step.index, "")))
        elif step.verb == "replay":
            result.fates[step.index] = "replayed" if is_prompt(row) else "superseded"
            if not is_prompt(row):
                continue
            result.replayed.append(row)
        elif step.verb != "pick":
            old = message_of(row, result.load)
            new = _changed(old, step, texts.get(step.index), inputs.get(step.index))
            if new != old:
                new = in_place_of(old, row.tokens, replace(new, id=new_message_id()))
                result.replaces[new.id] = old.id
                result.fates[step.index] = "edited" if step.verb == "edit" else "trimmed"
                row = result.make(new)
        result.successors[step.index] = row


def _changed(old: Message, step: Step, text: str | None, inputs: Sequence[Input] | None) -> Message:
    if step.verb == "trim":
        return trimmed(old, TRIM_CHARACTERS)
    if inputs is not None and len(inputs) != len(old.calls):
        message = f"Message {step.index} needs {len(old.calls)} inputs, one for each tool call."
        raise OmniError("usage", message)
    new = old if inputs is None else with_inputs(old, inputs)
    text = old.own_text if text is None else text
    if (text, step.role) == (old.own_text, old.role):
        return new
    new = edited(new, text, cast(Role, step.role))
    new = with_expansions(new, ()) if new.role == "user" else with_attachments(new)
    if not new.parts:
        hint = "Give it some text, or use `drop`."
        raise OmniError("usage", f"Message {step.index} would be empty.", hint)
    return new


def _add(plan: Parsed, texts: Mapping[int, str], count: int, result: Rewritten) -> None:
    """Puts each addition before the next message that stays."""

    def add(additions: Sequence[Addition], before: int) -> None:
        made = [message for each in additions for message in messages_of(each, texts, result.load)]
        if made:
            result.added[before] = [result.make(replace(each, original_tokens=0)) for each in made]

    pending: list[Addition] = []
    for step in plan.steps:
        pending += step.added
        if pending and step.index in result.successors:
            add(pending, step.index)
            pending = []
    add([*pending, *plan.appended], count)


def _summary(index: int, text: str) -> Message:
    if not text.strip():
        hint = "Write one, or use `drop`."
        raise OmniError("usage", f"The squash at message {index} has no summary.", hint)
    words = Text(f"{SQUASH_HEADING}\n\n{text}")
    return Message("user", (words,), synthetic=True, literal=True)


def _drop_orphans(messages: Sequence[Row], placed: dict[int, Row], result: Rewritten) -> None:
    """Drops the tool results whose calls are gone, and counts the calls whose results are."""
    orphans, lost = [], 0
    for index, caller in callers(messages).items():
        is_called = caller in placed and placed[caller].kind == "assistant" and placed[caller].calls
        is_answered = index in placed and placed[index].kind == "tool"
        if is_answered and not is_called:
            orphans.append(index)
        elif is_called and not is_answered:
            lost += 1
    for index in orphans:
        result.fates[index] = "dropped"
        del placed[index]
    if orphans:
        result.notices.append(f"Tool results dropped along with their calls: {len(orphans)}.")
    if lost:
        result.notices.append(f"Tool calls that get a placeholder for their result: {lost}.")


def _moved(order: list[int]) -> list[int]:
    """Returns the messages that now come after one that used to follow them."""
    if order == sorted(order):
        return []
    return [index for index, top in zip(order, accumulate(order, max), strict=True) if index < top]


def _with_other_rows(rows: Sequence[Row], result: Rewritten) -> list[Row]:
    """Puts each clear, compaction and note back after all the messages that came before it."""
    placed = result.successors
    position = dict(zip(placed, count(), strict=False))
    following: defaultdict[int, list[Row]] = defaultdict(list)
    index = reached = -1
    for row in rows:
        if row.kind in ROLES:
            index += 1
            if (at := position.get(index, -1)) > reached:
                reached = at
        elif row.kind != "note" or index in position or index < 0:
            following[reached].append(row)
    merged = following[-1]
    for at, (old_index, row) in enumerate(placed.items()):
        merged += (*result.added.get(old_index, ()), row, *following.get(at, ()))
    return merged + result.added.get(index + 1, [])


def _carry_summaries_and_cuts(
    rows: Sequence[Row], plan: Parsed, placed: dict[int, Row], load: Load, result: Rewritten
) -> dict[int, Row | None]:
    """Decides what replaces each summary and cut that follows a change, keyed by `id(row)`.

    None means that it is voided, so that the model gets to see an edit or a move before it.
    """
    if not any(row.kind in _SUMMARY_OR_CUT for row in rows):
        return {}
    carried: dict[int, Row | None] = {}
    successors = _successors(messages_in(rows), plan, placed, load, result)
    fates: set[str] = set()
    indexes = count()
    summary: tuple[Row, set[str]] | None = None
    for at, row in enumerate(rows):
        if row.kind in ROLES:
            index = next(indexes)
            if fate := result.fates.get(index):
                fates.add("edited" if fate in ("replayed", "superseded") else fate)
            if index in result.added:
                fates.add("edited")
        elif row.kind == "clear":
            fates, summary = set(), None
        elif row.kind in _SUMMARY_OR_CUT and fates:
            entry, carried[id(row)] = load(row), None
            if isinstance(entry, Compaction):
                summary = row, set(fates)
            # A cut may start at a summary, and so cannot outlast it.
            lost_its_summary = isinstance(entry, Cut) and summary and not carried[id(summary[0])]
            if lost_its_summary or fates & {"edited", "moved"}:
                continue
            if isinstance(entry, Cut):
                new: Entry = summaries_and_cuts.carried_cut(entry, rows[:at], load, successors)
            elif isinstance(entry, Compaction) and "squashed" not in fates:
                new = summaries_and_cuts.carried_compaction(entry, successors)
            else:
                continue
            carried[id(row)] = row if new == entry else replace(result.make(new), intact=row.intact)
    if not summary:
        return carried
    last, fates_before = summary
    return _keep_or_void_summary(rows, placed, carried, last, fates_before, load, result)


def _keep_or_void_summary(
    rows: Sequence[Row],
    placed: dict[int, Row],
    carried: dict[int, Row | None],
    summary: Row,
    fates: set[str],
    load: Load,
    result: Rewritten,
) -> dict[int, Row | None]:
    """Decides whether the last summary stays, given the `fates` before it, and tells the user."""
    if carried[id(summary)] and "dropped" in fates:
        # The summary may tell of what was dropped, so it goes if that costs nothing.
        voided: dict[int, Row | None] = dict.fromkeys(carried)
        without = _mark_changes(rows, _with_other_rows(rows, result), voided)
        is_cut = any(row.kind == "cut" for row in rows)
        may_fit = not is_cut and context_tokens(without) <= context_tokens(rows)
        if may_fit and not summaries_and_cuts.has_grown(rows, without, load):
            carried = voided
    if carried[id(summary)]:
        result.notices.append(
            "A compaction summary stands in for some of what you removed. The model still gets "
            "that summary, which may repeat it. `omni context` shows the summary, and "
            "`omni redact` erases a secret everywhere."
        )
    elif not fates & {"edited", "moved", "squashed"}:
        result.notices.append(
            "A compaction summary covered what you dropped. It goes too, since the messages that "
            "are left are smaller."
        )
    elif "squashed" not in fates:
        result.notices.append(
            "A compaction summary covered what you changed, so the full history is sent again."
        )
    return carried


def _successors(
    messages: Sequence[Row], plan: Parsed, placed: dict[int, Row], load: Load, result: Rewritten
) -> Successors:
    run_of = {index: run[0] for run in plan.squashes() for index in run}
    successors = {}
    for index, fate in result.fates.items():
        if fate != "moved":
            new = placed.get(run_of.get(index, index))
            successors[message_of(messages[index], load).id] = (
                message_of(new, load).id if new else None
            )
    return successors


def _mark_changes(
    old: Sequence[Row], new: list[Row], carried: Mapping[int, Row | None]
) -> list[Row]:
    """Marks each row from a change up to the next clear as no longer intact."""
    spoken = [row for row in old if row.kind not in _NOTES]
    successor = {id(row): after for row, after in zip([None, *spoken], spoken, strict=False)}
    marked = []
    previous = None
    changed = False
    for row in new:
        if row.kind not in _NOTES:
            changed = row.kind != "clear" and (changed or successor.get(id(previous)) is not row)
            previous = row
            if id(row) in carried:
                if (kept := carried[id(row)]) is None:
                    changed = True
                    continue
                # After an unchanged summary, the model gets what it always got.
                changed = not (row.kind == "compaction" and kept is row)
                row = kept
            elif changed:
                row = replace(row, intact=False)
        marked.append(row)
    return marked


def _require_shorter(
    rows: Sequence[Row], plan: Parsed, placed: dict[int, Row], load: Load, result: Rewritten
) -> None:
    """Refuses a squash whose summary is longer than what the model got before."""
    runs = plan.squashes()
    if not runs:
        return
    messages = messages_in(rows)
    growing = {"edited", "moved", "replayed"}
    only_shrinks = not result.added and growing.isdisjoint(result.fates.values())
    has_grown = only_shrinks and summaries_and_cuts.has_grown(rows, result.rows, load)
    for run in runs:
        tokens = placed[run[0]].tokens
        is_longer = has_grown or tokens > sum(messages[index].tokens for index in run)
        if is_longer and tokens > _SHORT_SUMMARY_TOKENS:
            raise OmniError(
                "usage",
                f"The summary of messages {run[0]} to {run[-1]} (~{tokens:,} tokens) is longer "
                "than what it would replace, so nothing was changed.",
                "Squash more messages, shorten the summary, or use `drop`.",
            )
