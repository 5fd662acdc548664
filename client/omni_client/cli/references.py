"""Arguments that name a revision or a message."""

import re
from typing import Annotated

from msgspec import Struct

from omni_client.cli.options import SessionOption, one_session, session_and_rest
from omni_client.cli.parameters import Argument
from omni_client.sdk.connection import Connection
from omni_protocol.requests.ls import IsSession

_MESSAGE = re.compile(r"-?[0-9]+|last-user|m[0-9a-f]{16}")
RANGE = re.compile(r"[0-9]{1,9}[-–][0-9]{0,9}")


class WhichRevision(Struct):
    """The session that a command reads, perhaps as it was at a revision."""

    session: Annotated[
        str | None,
        Argument(
            "[SESSION[@REV]]",
            "An id, a prefix of one, a name, or . for the current session. REV is from `log`.",
            "session",
        ),
    ] = None
    session_option: SessionOption = None

    @property
    def reference(self) -> str | None:
        return one_session(self.session, self.session_option)


def session_and_message(
    daemon: Connection, words: list[str] | None, option: str | None
) -> tuple[str | None, str | None]:
    """Reads `[SESSION] [MSG]`, where one word alone may be either."""
    session, word = session_and_rest(words, option, "name")
    if session is not None or word is None or _MESSAGE.fullmatch(word):
        return session, word
    # A session may have a name such as 2026-01.
    is_range = RANGE.fullmatch(word) and not daemon.call(IsSession(word=word))
    return (None, word) if is_range else (word, None)
