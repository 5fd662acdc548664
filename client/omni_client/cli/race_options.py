"""The options with which commands start a race, or name one."""

from typing import Annotated

from msgspec import Struct

from omni_client.cli.options import SessionOption, one_session
from omni_client.cli.parameters import Argument, Option

Check = Annotated[
    str | None,
    Option("--check", "Judge each attempt by this shell command, in its worktree.", "COMMAND"),
]


class Several(Struct):
    """The session, the sessions or the race that a command acts on."""

    sessions: Annotated[
        list[str] | None,
        Argument(
            "[SESSION]...", "Ids, prefixes of ids, names, or . for the current one.", "session"
        ),
    ] = None
    session_option: SessionOption = None
    race: Annotated[
        bool, Option("--race", "The whole race: this one, or else the newest here.")
    ] = False

    @property
    def reference(self) -> str | None:
        """The first session."""
        return one_session(self.sessions[0] if self.sessions else None, self.session_option)

    @property
    def is_one(self) -> bool:
        return not self.race and len(self.sessions or ()) < 2

    @property
    def references(self) -> list[str]:
        first = [] if (reference := self.reference) is None else [reference]
        return self.sessions or first
