"""Undo and redo: moving a head to where the log says it has been."""

from omni_daemon.store import revisions
from omni_daemon.store.revisions import StoredRevision
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.kinds import RevisionKind


def to_undo(writer: Writer) -> StoredRevision:
    current = revisions.get(writer.db, writer.id, writer.record.position)
    if current.base is None:
        hint = f"`omni log {writer.id}` lists its revisions."
        raise OmniError("conflict", f"Session {writer.id} has nothing to undo.", hint)
    return current


def to_redo(writer: Writer) -> StoredRevision:
    if not writer.record.undone:
        hint = f"`omni undo {writer.id} --to REV` reaches any revision in `omni log {writer.id}`."
        raise OmniError("conflict", f"Session {writer.id} has nothing to redo.", hint)
    return revisions.get(writer.db, writer.id, writer.record.undone[-1])


def undo(writer: Writer, actor: str) -> str:
    writer.record.require_no_turn()
    undone = to_undo(writer)
    assert undone.base is not None
    writer.record.undone.append(undone.number)
    return _step(writer, revisions.get(writer.db, writer.id, undone.base), "undo", undone, actor)


def redo(writer: Writer, actor: str) -> str:
    writer.record.require_no_turn()
    redone = to_redo(writer)
    writer.record.undone.pop()
    return _step(writer, redone, "redo", redone, actor)


def restore(writer: Writer, number: int, actor: str) -> str:
    """Is itself a revision, so undo takes it back."""
    writer.record.require_no_turn()
    target = revisions.get(writer.db, writer.id, number)
    summary = f"back to revision {number} ({_name(target)})"
    writer.begin_revision("restore", summary, actor)
    writer.rewrite(target.head, (), summary)
    return summary


def _name(revision: StoredRevision) -> str:
    return f"{revision.kind}: {revision.summary}"


def _step(
    writer: Writer, target: StoredRevision, kind: RevisionKind, about: StoredRevision, actor: str
) -> str:
    summary = f"revision {about.number} ({_name(about)})"
    writer.record.position = target.number
    writer.rewrite(target.head, (), f"{kind} of {summary}")
    writer.log(kind, summary, actor)
    return summary
