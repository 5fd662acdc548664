"""Finding the snapshots that take the files back to a message or a revision."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from omni_daemon.store import chain, file_effects, revisions
from omni_daemon.store.chain import Head
from omni_daemon.store.database import Db
from omni_daemon.store.file_effects import FileEffect, Moment
from omni_daemon.store.revisions import StoredRevision
from omni_daemon.store.sessions import StoredSession
from omni_daemon.workspace.archive import Transition
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message

_NEVER_TAKEN = "its turn was imported, is unfinished, or ran without git or with snapshots off"


class Point(Struct):
    """The files as they were at one message."""

    snapshot: str
    root: str
    next_effect: int
    """The id of the first effect that came, in whole or in part, after the message."""
    steps_done: int = 0
    """How many of that effect's steps, counted by call, came before the message."""


def _missing(what: str, why: str | None, hint: str) -> OmniError:
    message = f"The snapshot of the files for {what} is missing: {why or _NEVER_TAKEN}."
    return OmniError("not_found", message, f"No file was changed. {hint}")


def message_at(db: Db, head: Head, index: int) -> Message | None:
    node = chain.at_index(db, head, index)
    return chain.get_message(db, node.entry) if node else None


def _of_added_prompt(db: Db, head: Head, index: int) -> tuple[FileEffect, Moment] | None:
    """It has no place of its own in a turn, but the messages around it may."""
    before = message_at(db, head, index - 1) if index else None
    reply = message_at(db, head, index + 1)
    if not (reply and reply.role != "user" and (of_reply := file_effects.of_message(db, reply.id))):
        return None
    of_before = file_effects.of_message(db, before.id) if before else None
    return of_before if of_before and of_before[0].id == of_reply[0].id else (of_reply[0], "start")


def point_at(db: Db, head: Head, index: int) -> Point:
    what, hint = f"message {index}", "`--current-files` starts from the files as they are now."
    message = message_at(db, head, index)
    found = file_effects.of_message(db, message.id) if message else None
    if not found and message and message.role == "user":
        found = _of_added_prompt(db, head, index)
    if not found:
        raise _missing(what, None, hint)
    effect, moment = found
    assert effect.id is not None
    if isinstance(moment, int):
        stop = effect.stops[moment]
        return Point(
            snapshot=stop.snapshot,
            root=effect.root,
            next_effect=effect.id,
            steps_done=stop.steps_done,
        )
    if moment == "middle" and effect.steps:
        hint = f"Choose that turn's prompt or its last reply. {hint}"
        raise _missing(what, "it is between two tool calls, where the engine did not wait", hint)
    snapshot = effect.start if moment == "start" else effect.end
    if snapshot is None:
        raise _missing(what, effect.missing, hint)
    next_effect = effect.id if moment == "start" else effect.id + 1
    return Point(snapshot=snapshot, root=effect.root, next_effect=next_effect)


def back_to(db: Db, record: StoredSession, head: Head, index: int, root: str) -> list[Transition]:
    """Returns the steps that undo what the session's family did in `root` after a message."""
    point = point_at(db, head, index)
    if point.root == root:
        return back_since(db, record, point.next_effect, point.steps_done, root)
    # The session has moved to another checkout since, and its turns' changes moved with it.
    later: dict[int | None, FileEffect] = {}
    for link in chain.entries_from(db, head, index):
        if isinstance(link.entry, Message) and (
            found := file_effects.of_message(db, link.entry.id)
        ):
            later[found[0].id] = found[0]
    effects = (effect for effect in later.values() if (effect.id or 0) >= point.next_effect)
    return _backwards(_steps_of(effects, point.next_effect, point.steps_done))


def back_since(
    db: Db, record: StoredSession, first_effect: int, steps_done: int, root: str
) -> list[Transition]:
    effects = file_effects.of_family_since(db, record.family, first_effect)
    in_root = (effect for effect in effects if effect.root == root)
    return _backwards(_steps_of(in_root, first_effect, steps_done))


def _steps_of(
    effects: Iterable[FileEffect], first_effect: int, steps_done: int
) -> list[Transition]:
    steps = []
    for effect in effects:
        if effect.steps is None:
            raise _missing("a later turn", effect.missing, "`rerun --worktree` does not need it.")
        if effect.id == first_effect and steps_done:
            steps += file_effects.joined(effect.call_steps[steps_done:])
        else:
            steps += effect.steps
    return steps


def _backwards(steps: Sequence[Transition]) -> list[Transition]:
    """Reverses the steps. A step and its undoing cancel out, so neither can cause a conflict."""
    result: list[Transition] = []
    for old, new in reversed(steps):
        if result and result[-1] == (old, new):
            result.pop()
        else:
            result.append((new, old))
    return result


def between_revisions(db: Db, record: StoredSession, start: int, target: int) -> list[Transition]:
    """Returns the steps back from `start` to the revision that both share, and on to `target`."""
    back: list[Transition] = []
    forward: list[Transition] = []
    here, there = (revisions.get(db, record.session.id, number) for number in (start, target))
    while here.number != there.number:
        # A revision's base is always older, so the newer of the two is not the shared one.
        if here.number > there.number:
            back = _of_revision(db, record, here) + back
            here = revisions.get(db, record.session.id, here.base or 0)
        else:
            forward = _of_revision(db, record, there) + forward
            there = revisions.get(db, record.session.id, there.base or 0)
    return _backwards(back) + forward


def _of_revision(db: Db, record: StoredSession, revision: StoredRevision) -> list[Transition]:
    effect = file_effects.of_revision(db, record, revision.number)
    if effect and effect.steps is not None:
        return effect.steps
    if effect or revision.kind in ("turn", "replay"):
        hint = "Without --files, only the conversation goes back."
        raise _missing(f"revision {revision.number}", effect.missing if effect else None, hint)
    return []
