"""The steps before and after an edit with --native: from the engine, and back to it."""

from msgspec.structs import replace

from omni_client import terminal
from omni_client.render.words import command_in
from omni_client.sdk.connection import Connection
from omni_client.terminal import err
from omni_protocol.errors import OmniError
from omni_protocol.requests.native import LeaveNative, Left, Taken, TakeNative
from omni_protocol.settings import Settings


class Rescue:
    def __init__(self, daemon: Connection) -> None:
        self._daemon = daemon
        self._taken: Taken | None = None
        self._engine: str | None = None
        """The engine that gets the result, if that may not be the edited session's."""

    def take(self, asked: Settings, *, fork: bool) -> tuple[str, Settings]:
        """Returns the session to edit, and the settings that are left for the edit."""
        request = TakeNative() if fork else TakeNative(engine=asked.engine, settings=asked)
        self._taken = taken = self._daemon.call(request)
        self._engine = None if fork and asked.engine else taken.engine
        title = taken.title or "untitled"
        err.line(f"Took {taken.program}'s newest session here as {taken.session}: {title}", "dim")
        terminal.notice(*taken.notices)
        return taken.session, asked if fork else replace(asked, engine=None)

    def leave(self, session: str) -> Left:
        try:
            left = self._daemon.call(
                LeaveNative(session=session, engine=self._engine, replaces=self._taken)
            )
        except OmniError:
            terminal.notice(f"The edit is saved, for `omni export {session} --format native`.")
            raise
        terminal.notice(*left.notices)
        words = left.resume_newest
        if (taken := self._taken) and taken.open_in:
            terminal.notice(
                f"{taken.program} seems to have the old history open still, in process "
                f"{taken.open_in}. Quit that first."
            )
            words = left.resume  # This is right even if they take another turn there.
        err.write(f"Go on with: {err.text(command_in(left.cwd, words), 'bold', 'cyan')}\n")
        return left
