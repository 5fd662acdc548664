"""The files of which omni cannot say whether an agent or a person changed them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import file_effects
from omni_daemon.store.database import Db
from omni_daemon.workspace.archive import Transition
from omni_daemon.workspace.capture import archive_name
from omni_protocol.errors import OmniError


class Doubts(Struct, kw_only=True):
    uncertain: set[str]
    """They count as a turn's, although they may have changed while no tool ran."""
    beside_jobs: set[str]
    """They count as a person's, although a background job may have changed them."""


async def doubts_in(daemon: Daemon, steps: Sequence[Transition]) -> Doubts:
    """Looks at the turns that these steps take back."""
    doubts = Doubts(uncertain=set(), beside_jobs=set())
    for step, is_a_turns in await daemon.database.read(lambda db: [*_doubtful(db, steps)]):
        with suppress(OmniError):  # A snapshot has expired.
            changes = await daemon.snapshots.workspaces.changes(*step)
            paths = doubts.uncertain if is_a_turns else doubts.beside_jobs
            paths.update(change.path for change in changes)
    return doubts


def _doubtful(db: Db, steps: Sequence[Transition]) -> Iterator[tuple[Transition, bool]]:
    # A snapshot's id ends in its time.
    back = [(earlier, later) for later, earlier in steps if earlier < later]
    for found in file_effects.mentioning(db, archive_name(back[0][0])) if back else ():
        effect, own = found.effect, found.effect.snapshots
        spans = [span for span in back if own.issuperset(span)]
        undone = [
            step
            for step in effect.call_steps
            if any(earlier <= step.old and step.new <= later for earlier, later in spans)
        ]
        yield from (((step.old, step.new), True) for step in undone if step.is_uncertain)
        if undone:
            yield from ((step, False) for step in effect.beside_jobs if step[0] >= undone[0].old)
