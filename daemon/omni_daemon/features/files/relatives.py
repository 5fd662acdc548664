"""Finding the changes of other sessions among those that going back to a message reverses."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import chain, file_effects, sessions
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_daemon.workspace.archive import Transition
from omni_daemon.workspace.capture import archive_name
from omni_protocol.errors import OmniError


async def changes_by_relatives(
    daemon: Daemon, steps: Sequence[Transition], session_id: str
) -> dict[str, set[str]]:
    """Maps each relative's name to its files. The turns that the session shares are its own."""
    found: dict[str, set[str]] = {}
    record = daemon.record(session_id)
    for name, step in await daemon.database.read(lambda db: [*_steps(db, steps, record)]):
        with suppress(OmniError):  # A snapshot has expired.
            changes = await daemon.snapshots.workspaces.changes(*step)
            found.setdefault(name, set()).update(change.path for change in changes)
    return found


def _steps(
    db: Db, steps: Sequence[Transition], record: StoredSession
) -> Iterator[tuple[str, Transition]]:
    # A snapshot's id ends in its time, and a step from a later to an earlier one is no work.
    undone = {(earlier, later) for later, earlier in steps if earlier < later}
    names = {each.session.id: each.session.name for each in sessions.in_family(db, record.family)}
    for found in file_effects.mentioning(db, archive_name(steps[0][0])) if undone else ():
        is_relative = found.family == record.family and found.session != record.session.id
        if is_relative and (own := undone.intersection(found.effect.steps or ())):
            messages = file_effects.messages_of(db, found.effect)
            if not any(chain.with_id(db, record.head, key) for key in messages):
                yield from ((names.get(found.session) or found.session, step) for step in own)
