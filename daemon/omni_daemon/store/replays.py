"""A replay in the store: prompts that are sent again, one turn each, as one step for undo.

Its prompts wait at the front of the queue, so they are listed, held and released as any others.
What stays as it is between them, such as a /clear or a picked message, waits in `kept_entries`.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from omni_daemon.history.replay import Step, prompts_in
from omni_daemon.store import chain, queues, revisions, slims
from omni_daemon.store.codec import Codec
from omni_daemon.store.effects import EngineOutOfSync
from omni_daemon.store.queues import QueuedMessage
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.messages import Entry, Message, Note
from omni_protocol.views import Replay

_ENTRY = Codec[Entry](Entry)


def require_none(writer: Writer) -> None:
    if writer.session.replay:
        hint = Hint(
            Suggestion("retry", writer.id),
            " goes on with it, and ",
            Suggestion("undo", writer.id),
            " takes it back.",
        )
        raise OmniError("conflict", f"Session {writer.id} has an unfinished replay.", hint)


def add(writer: Writer, steps: Sequence[Step], actor: str, *, held: bool) -> None:
    """Stores the steps. The caller has begun their revision, and starts the first turn."""
    after = 0
    for step in steps:
        if step.is_sent:
            assert isinstance(step.entry, Message)
            after = queues.enqueue(
                writer.db, writer.id, actor, step.entry, held=held, is_replayed=True
            )
        else:
            row = (writer.id, after, _ENTRY.encode(step.entry))
            writer.db.execute("INSERT INTO kept_entries VALUES (?, ?, ?)", row)
    writer.session.replay = Replay(turn=0, turns=len(prompts_in(steps)))
    writer.queue_changed()


def waiting(writer: Writer) -> list[QueuedMessage]:
    """Returns the prompts that the replay has yet to send."""
    if not writer.session.replay:
        return []
    return [each for each in queues.of_session(writer.db, writer.id) if each.is_replayed]


def is_current(writer: Writer) -> bool:
    """Whether a replay is unfinished, and nothing else has changed the history since its turn."""
    record = writer.record
    if not writer.session.replay or record.undone:
        return False
    return revisions.get(writer.db, writer.id, record.position).kind == "replay"


def next_prompt(writer: Writer) -> str | None:
    """Returns the id of the replay's next prompt, unless that is held."""
    rest = waiting(writer)
    return rest[0].message.id if rest and not rest[0].held else None


def advance(writer: Writer, prompt: QueuedMessage) -> Replay:
    """Brings the history up to a prompt that has just left the queue."""
    assert writer.session.replay
    _join(writer, prompt.actor)
    _append_kept(writer, prompt.position)
    turn = writer.session.replay.turn + 1
    writer.session.replay = Replay(turn=turn, turns=turn + len(waiting(writer)))
    return writer.session.replay


def finish(writer: Writer) -> None:
    """Ends a replay that has no more prompts, by adding what followed the last one."""
    if not writer.session.replay or waiting(writer):
        return
    if writer.db.execute("SELECT 1 FROM kept_entries WHERE session = ?", (writer.id,)).get:
        _join(writer, "omni")
        _append_kept(writer, None)
    writer.session.replay = None


def give_up(writer: Writer) -> bool:
    """Forgets the rest of an unfinished replay. Returns whether there was one."""
    if not writer.session.replay:
        return False
    for prompt in waiting(writer):
        queues.dequeue(writer.db, prompt)
    writer.db.execute("DELETE FROM kept_entries WHERE session = ?", (writer.id,))
    writer.session.replay = None
    writer.queue_changed()
    return True


def giving_up(writer: Writer, summary: str) -> str:
    """The rest of a replay makes no sense on top of another history. Returns the new summary."""
    return f"{summary}, giving up the rest of the replay" if give_up(writer) else summary


def _join(writer: Writer, actor: str) -> None:
    if not is_current(writer):
        writer.begin_revision("replay", "the rest of the replay", actor)


def _append_kept(writer: Writer, before: int | None) -> None:
    """Adds the entries that come before a position in the queue, or with None all of them."""
    found: Iterable[Any] = writer.db.execute(
        """DELETE FROM kept_entries WHERE session = ?1 AND (after < ?2 OR ?2 IS NULL)
           RETURNING rowid, entry""",
        (writer.id, before),
    )
    if not (entries := [_ENTRY.decode(body) for _, body in sorted(found)]):
        return
    for old, run in groupby(entries, lambda each: each.slim if isinstance(each, Note) else None):
        if not old:
            _append(writer, list(run))
        # A slim names messages that the replay has replaced, so it is chosen anew.
        elif slim := slims.choose(writer.db, writer.record.head, is_edit=old.is_edit):
            writer.append(slim)
    writer.session.context_tokens = None
    writer.effects.append(EngineOutOfSync())


def _append(writer: Writer, entries: Sequence[Entry]) -> None:
    if count := sum(isinstance(entry, Message) for entry in entries):
        # Their reasoning was signed for the replies that the replay has replaced.
        rows = [replace(chain.add_entry(writer.db, entry), intact=False) for entry in entries]
        writer.rechain(writer.record.head, rows, f"messages that the replay keeps: {count:,}")
    else:
        for entry in entries:
            writer.append(entry)
