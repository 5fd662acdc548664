"""Undo and redo, which move a session's head back to where one of its revisions left it.

Each is logged as a revision too, but is not itself a step that undo takes back.
"""

from omni_daemon.store import replays, revisions
from omni_daemon.store.revisions import StoredRevision
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.kinds import RevisionKind


def to_undo(writer: Writer) -> StoredRevision:
    """Returns the revision that an undo would take back."""
    current = revisions.get(writer.db, writer.id, writer.record.position)
    if current.base is None:
        hint = f"`omni log {writer.id}` lists its revisions."
        raise OmniError("conflict", f"Session {writer.id} has nothing to undo.", hint)
    return current


def to_redo(writer: Writer) -> StoredRevision:
    """Returns the revision that a redo would bring back."""
    if not writer.record.undone:
        hint = Hint(
            Suggestion("undo", writer.id, ("--to", "REV")),
            f" reaches any revision in `omni log {writer.id}`.",
        )
        raise OmniError("conflict", f"Session {writer.id} has nothing to redo.", hint)
    return revisions.get(writer.db, writer.id, writer.record.undone[-1])


def undo(writer: Writer, actor: str) -> str:
    writer.record.require_no_turn()
    undone = to_undo(writer)
    assert undone.base is not None
    writer.record.undone.append(undone.number)
    base = revisions.get(writer.db, writer.id, undone.base)
    summary = _move_to(writer, base, "undo", undone, actor)
    return replays.giving_up(writer, summary) if undone.kind == "replay" else summary


def redo(writer: Writer, actor: str) -> str:
    writer.record.require_no_turn()
    redone = to_redo(writer)
    writer.record.undone.pop()
    return _move_to(writer, redone, "redo", redone, actor)


def restore(writer: Writer, number: int, actor: str) -> str:
    """Goes to any revision. This is a step of its own, so undo takes it back."""
    writer.record.require_no_turn()
    target = revisions.get(writer.db, writer.id, number)
    summary = f"back to revision {number} ({_name(target)})"
    writer.begin_revision("restore", summary, actor)
    writer.rewrite(target.head, (), summary)
    return replays.giving_up(writer, summary)


def _name(revision: StoredRevision) -> str:
    return f"{revision.kind}: {revision.summary}"


def _move_to(
    writer: Writer, target: StoredRevision, kind: RevisionKind, about: StoredRevision, actor: str
) -> str:
    summary = f"revision {about.number} ({_name(about)})"
    writer.record.position = target.number
    writer.rewrite(target.head, (), f"{kind} of {summary}")
    writer.log(kind, summary, actor)
    return summary
