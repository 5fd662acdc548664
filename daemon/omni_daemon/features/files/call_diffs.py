"""What each tool call of a transcript did to the files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import file_effects
from omni_daemon.store.database import Db
from omni_daemon.workspace.archive import Transition
from omni_protocol.errors import OmniError
from omni_protocol.limits import TEXT_BYTES
from omni_protocol.messages import ToolCall, ToolResult
from omni_protocol.views import ShownMessage

_LEFT_OUT = "[The diff is left out, as those above are too long. Show this message alone.]\n"


async def add_diffs(daemon: Daemon, messages: Sequence[ShownMessage]) -> None:
    """Gives each call its diff. A result gets it only if its call is not among the messages."""
    room = TEXT_BYTES
    for message, call_id, steps in await daemon.database.read(lambda db: [*_steps(db, messages)]):
        with suppress(OmniError):  # A snapshot has expired.
            workspaces = daemon.snapshots.workspaces
            patches = [await workspaces.patch(*step) for step in steps] if room > 0 else [_LEFT_OUT]
            if diff := "".join(patches):
                message.diffs[call_id] = diff
                room -= len(diff)


def _steps(
    db: Db, messages: Sequence[ShownMessage]
) -> Iterator[tuple[ShownMessage, str, list[Transition]]]:
    called: set[str] = set()
    for message in messages:
        calls = [part.id for part in message.parts if isinstance(part, ToolCall)]
        results = (part.call_id for part in message.parts if isinstance(part, ToolResult))
        wanted = [*calls, *(call_id for call_id in results if call_id not in called)]
        called.update(calls)
        if wanted and (found := file_effects.of_message(db, message.id)):
            for call_id in wanted:
                own = (step for step in found[0].call_steps if call_id in step.calls)
                yield message, call_id, file_effects.joined(own)
