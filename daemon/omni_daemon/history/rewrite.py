"""Carrying out a checked plan. This computes the new history, and stores nothing."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, count
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.history import summaries_and_cuts
from omni_daemon.history.changes import TRIM_CHARACTERS, edited, trimmed
from omni_daemon.history.expansions import with_attachments, with_expansions
from omni_daemon.history.outline import (
    ROLES,
    Row,
    callers,
    context_tokens,
    message_of,
    messages_in,
    row_of,
)
from omni_daemon.history.plan import Parsed
from omni_daemon.history.summaries_and_cuts import Load, Successors
from omni_protocol.errors import OmniError
from omni_protocol.messages import Compaction, Cut, Entry, Message, Role, Text, new_message_id

_NOTES = ("note", "aside")
_SUMMARY_OR_CUT = ("compaction", "cut")
# A summary cannot be much shorter than a few sentences, however little it replaces.
_SHORT_SUMMARY_TOKENS = 100


class Rewritten(Struct, kw_only=True):
    rows: list[Row]
    """The new history. A row with a negative key describes an entry in `made`."""
    made: dict[int, Entry]
    """The new entries, which are not stored yet."""
    replaces: dict[str, str]
    """Maps the id of each edited or trimmed message to the id of its original."""
    shared: int
    """How many rows at the start are unchanged."""
    fates: dict[int, str]
    """Maps the old index of each changed message to dropped, edited, trimmed, squashed or moved."""
    notices: list[str]

    @property
    def summary(self) -> str:
        counts = Counter(self.fates.values())
        return ", ".join(f"{fate} {times}" for fate, times in counts.items()) or "nothing changed"

    def make(self, entry: Entry) -> Row:
        key = -1 - len(self.made)
        self.made[key] = entry
        return row_of(entry, key)


def rewrite(
    rows: Sequence[Row], plan: Parsed, texts: Mapping[int, str], load_stored: Load
) -> Rewritten:
    """`texts` has the new text of each edit and the summary of each squash, by message index."""
    result = Rewritten(rows=[], made={}, replaces={}, shared=0, fates={}, notices=[])

    def load(row: Row) -> Entry:
        return result.made[row.key] if row.key < 0 else load_stored(row)

    messages = messages_in(rows)
    placed = _carry_out(messages, plan, texts, load, result)
    _drop_orphans(messages, placed, result)
    for index in set(range(len(messages))).difference(placed):
        result.fates.setdefault(index, "dropped")
    for index in _moved(list(placed)):
        result.fates.setdefault(index, "moved")
    result.fates = dict(sorted(result.fates.items()))
    carried = _carry_summaries_and_cuts(rows, plan, placed, load, result)
    result.rows = _mark_changes(rows, _with_other_rows(rows, placed), carried)
    pairs = enumerate(zip(rows, result.rows, strict=False))
    result.shared = next(
        (at for at, (a, b) in pairs if a is not b), min(len(rows), len(result.rows))
    )
    _require_shorter(rows, plan, placed, load, result)
    return result


def _carry_out(
    messages: Sequence[Row],
    plan: Parsed,
    texts: Mapping[int, str],
    load: Load,
    result: Rewritten,
) -> dict[int, Row]:
    """Returns the remaining messages in their new order, keyed by their old index."""
    run_starts = {run[0] for run in plan.squashes()}
    placed = {}
    for step in plan.steps:
        row = messages[step.index]
        if step.verb == "drop":
            continue
        if step.verb == "squash":
            result.fates[step.index] = "squashed"
            if step.index not in run_starts:
                continue
            row = result.make(_summary(step.index, texts.get(step.index, "")))
        elif step.verb != "pick":
            old = new = message_of(row, load)
            text = texts.get(step.index, old.own_text)
            if step.verb == "trim":
                new = trimmed(old, TRIM_CHARACTERS)
            elif (text, step.role) != (old.own_text, old.role):
                new = edited(old, text, cast(Role, step.role))
                new = with_expansions(new, ()) if new.role == "user" else with_attachments(new)
                if not new.parts:
                    hint = "Give it some text, or use `drop`."
                    raise OmniError("usage", f"Message {step.index} would be empty.", hint)
            if new != old:
                new = replace(new, id=new_message_id())
                result.replaces[new.id] = old.id
                result.fates[step.index] = "edited" if step.verb == "edit" else "trimmed"
                row = result.make(new)
        placed[step.index] = row
    return placed


def _summary(index: int, text: str) -> Message:
    if not text.strip():
        hint = "Write one, or use `drop`."
        raise OmniError("usage", f"The squash at message {index} has no summary.", hint)
    words = Text(f"Summary of part of this conversation:\n\n{text}")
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


def _with_other_rows(rows: Sequence[Row], placed: dict[int, Row]) -> list[Row]:
    """Puts each clear, compaction and note back after all the messages that came before it."""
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
    messages, merged, start = list(placed.values()), [], 0
    for at, others in following.items():
        merged += messages[start : at + 1] + others
        start = at + 1
    return merged + messages[start:]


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
            if fate := result.fates.get(next(indexes)):
                fates.add(fate)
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
        without = _mark_changes(rows, _with_other_rows(rows, placed), voided)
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
    only_shrinks = {"edited", "moved"}.isdisjoint(result.fates.values())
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
