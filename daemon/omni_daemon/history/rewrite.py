"""Carrying out a checked plan."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, count
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.history.changes import edited, trimmed
from omni_daemon.history.outline import ROLES, Row, callers, messages_in, row_of
from omni_daemon.history.plan import Parsed
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Role, Text, new_message_id

TRIM_CHARACTERS = 800
_NOTES = ("note", "aside")


class Rewritten(Struct):
    rows: list[Row]
    """The new history. A negative key is one of `made`."""
    made: dict[int, Message]
    replaces: dict[str, str]
    """For the id of an edited or trimmed message, the id of its original."""
    shared: int
    """How many leading rows are as before."""
    fates: dict[int, str]
    """What happened to each message that is not simply kept, by its old index."""
    notices: list[str]

    @property
    def summary(self) -> str:
        counts = Counter(self.fates.values())
        return ", ".join(f"{fate} {times}" for fate, times in counts.items()) or "nothing changed"


def rewrite(
    rows: Sequence[Row], plan: Parsed, texts: Mapping[int, str], load: Callable[[Row], Message]
) -> Rewritten:
    result = Rewritten([], {}, {}, 0, {}, [])
    messages = messages_in(rows)
    placed = _carry_out(messages, plan, texts, load, result)
    _drop_orphans(messages, placed, result)
    for index in set(range(len(messages))).difference(placed):
        result.fates.setdefault(index, "dropped")
    for index in _moved(list(placed)):
        result.fates.setdefault(index, "moved")
    result.fates = dict(sorted(result.fates.items()))
    _mark_changes(rows, _with_other_rows(rows, placed), result)
    return result


def _carry_out(
    messages: Sequence[Row],
    plan: Parsed,
    texts: Mapping[int, str],
    load: Callable[[Row], Message],
    result: Rewritten,
) -> dict[int, Row]:
    """The messages in their new order, by their old index."""
    run_starts = {run[0] for run in plan.squashes()}

    def make(message: Message) -> Row:
        key = -1 - len(result.made)
        result.made[key] = message
        return row_of(message, key)

    placed = {}
    for step in plan.steps:
        row = messages[step.index]
        if step.verb == "drop":
            continue
        if step.verb == "squash":
            result.fates[step.index] = "squashed"
            if step.index not in run_starts:
                continue
            row = make(_summary(step.index, texts.get(step.index, "")))
        elif step.verb != "pick":
            old = new = load(row)
            text = texts.get(step.index, old.own_text)
            if step.verb == "trim":
                new = trimmed(old, TRIM_CHARACTERS)
            elif (text, step.role) != (old.own_text, old.role):
                new = edited(old, text, cast(Role, step.role))
                if not new.parts:
                    hint = "Give it some text, or use `drop`."
                    raise OmniError("usage", f"Message {step.index} would be empty.", hint)
            if new != old:
                new = replace(new, id=new_message_id())
                result.replaces[new.id] = old.id
                result.fates[step.index] = "edited" if step.verb == "edit" else "trimmed"
                row = make(new)
        placed[step.index] = row
    return placed


def _summary(index: int, text: str) -> Message:
    if not text.strip():
        hint = "Write one, or use `drop`."
        raise OmniError("usage", f"The squash at message {index} has no summary.", hint)
    words = Text(f"Summary of part of this conversation:\n\n{text}")
    return Message("user", (words,), synthetic=True, literal=True)


def _drop_orphans(messages: Sequence[Row], placed: dict[int, Row], result: Rewritten) -> None:
    orphans, lost = [], 0
    for index, caller in callers(messages).items():
        is_called = caller in placed and placed[caller].kind == "assistant" and placed[caller].calls
        is_answered = index in placed and placed[index].kind == "tool"
        if is_answered and not is_called:
            orphans.append(index)
        lost += bool(is_called and not is_answered)
    for index in orphans:
        result.fates[index] = "dropped"
        del placed[index]
    if orphans:
        result.notices.append(f"Tool results dropped along with their calls: {len(orphans)}.")
    if lost:
        result.notices.append(f"Tool calls that get a placeholder for their result: {lost}.")


def _moved(order: list[int]) -> list[int]:
    """The messages that now come after one that used to follow them."""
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


def _mark_changes(old: Sequence[Row], new: list[Row], result: Rewritten) -> None:
    """Fills in `rows`. From a change to the next clear, all that rests on the old words goes."""
    spoken = [row for row in old if row.kind not in _NOTES]
    successor = {id(row): after for row, after in zip([None, *spoken], spoken, strict=False)}
    previous = None
    changed = voided = False
    for row in new:
        if row.kind not in _NOTES:
            changed = row.kind != "clear" and (changed or successor.get(id(previous)) is not row)
            previous = row
            if changed and row.kind not in ROLES:
                voided |= row.kind == "compaction"
                continue
            if changed:
                row = replace(row, intact=False)
        result.rows.append(row)
    if voided:
        result.notices.append(
            "A compaction summary covered what you changed, so the full history is sent again."
        )
    pairs = enumerate(zip(old, result.rows, strict=False))
    result.shared = next(
        (at for at, (a, b) in pairs if a is not b), min(len(old), len(result.rows))
    )
