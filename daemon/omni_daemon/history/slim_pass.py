"""The `slim` line of a plan, and the earlier slims in the history that a plan changes."""

from collections.abc import Container, Sequence

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.history.masks import with_masks
from omni_daemon.history.outline import ROLES, Row, message_of
from omni_daemon.history.rewritten import Rewritten
from omni_daemon.history.slimming import Describe, slim_of, slimmed
from omni_daemon.history.summaries_and_cuts import uncut_context
from omni_daemon.history.tokens import NEUTRAL, Scale, total_tokens
from omni_protocol.messages import Message, Note, new_message_id


class Slimmer(Struct, kw_only=True):
    describe: Describe
    scale: Scale = NEUTRAL
    in_place: bool = False
    """A chat file holds nothing but messages, so there the masks take their place."""


def apply_slim(result: Rewritten, scope: range, slimmer: Slimmer) -> None:
    """Slims the history that the plan's other lines leave."""
    rows = result.rows
    last = max((at for at, row in enumerate(rows) if row.kind in ROLES), default=0)
    # A retry gives the engine only what comes before the unanswered prompt.
    is_unanswered = bool(rows) and rows[last].kind == "user"
    is_last = all(row.kind not in ("clear", "compaction") for row in rows[last:])
    place = last if is_unanswered and is_last else len(rows)
    context = uncut_context(rows[:place], result.load)
    index_of = _indexes(result, {message.id for message in context})
    only = {message_id for message_id, index in index_of.items() if index in scope}
    note = slim_of(
        context,
        slimmer.describe,
        slimmer.scale,
        only,
        with_folds=not slimmer.in_place,
        is_edit=True,
    )
    if not (note and note.slim):
        reason = "all long tool outputs are still needed"
        if not only:
            reason = "the model gets no tool output of these messages"
        result.notices.append(f"There is nothing to slim: {reason}.")
        return
    slim = note.slim
    indexes = sorted(index_of[each] for each in {*slim.masked, *slim.edits, *slim.folded})
    result.masked = {index: result.successors[index].kind for index in indexes}
    if slimmer.in_place:
        _mask_in_place(result, set(slim.masked), set(slim.edits))
    else:
        rows.insert(place, result.make(note))


def _indexes(result: Rewritten, ids: Container[str]) -> dict[str, int]:
    """Returns the old index of each of these messages that makes or answers a call."""
    with_calls = ((index, row) for index, row in result.successors.items() if row.calls)
    found = ((message_of(row, result.load).id, index) for index, row in with_calls)
    return {message_id: index for message_id, index in found if message_id in ids}


def _mask_in_place(result: Rewritten, masked: set[str], edits: set[str]) -> None:
    messages = [message_of(row, result.load) for row in result.rows]
    for at, new in enumerate(with_masks(messages, masked, edits, with_refs=False)):
        if new.id in masked or new.id in edits:
            new_id = new_message_id()
            result.replaces[new_id] = result.replaces.pop(new.id, new.id)
            result.rows[at] = result.make(replace(new, id=new_id))


def carry_slims(messages: Sequence[Row], result: Rewritten) -> None:
    """Keeps masked what was trimmed or had a text replaced. The model gets to see an edit."""
    places = [at for at, row in enumerate(result.rows) if row.kind == "slim"]
    if not (places and result.changed):
        return
    edited = {
        message_of(messages[index], result.load).id
        for index, fate in result.fates.items()
        if fate == "edited"
    }
    new_ids = {old: new for new, old in result.replaces.items() if old not in edited}
    for at in places:
        row = result.rows[at]
        note = result.load(row)
        assert isinstance(note, Note) and note.slim
        lists = note.slim.masked, note.slim.edits, note.slim.folded
        masked, edits, folded = (tuple(new_ids.get(id, id) for id in ids) for ids in lists)
        slim = replace(note.slim, masked=masked, edits=edits, folded=folded)
        if at == places[-1] and not row.intact:
            context: list[Message] = uncut_context(result.rows[: at + 1], result.load)
            slim = replace(slim, tokens=total_tokens(slimmed(context, [replace(note, slim=slim)])))
        if slim != note.slim:
            result.rows[at] = replace(result.make(replace(note, slim=slim)), intact=row.intact)
