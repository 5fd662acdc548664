from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, SessionOption, SettingsOptions, Trust
from omni_client.cli.parameters import Argument
from omni_client.cli.references import session_and_message
from omni_client.render.settled import announce_new
from omni_client.sdk.connection import connect
from omni_protocol.requests.fork import Fork

GROUP = commands.HISTORY


def run(
    words: Annotated[
        list[str] | None,
        Argument(
            "[SESSION[@REV]] [MSG]",
            "REV is a number from `log`. MSG is an index, -1, last-user or an id.",
            "session",
        ),
    ] = None,
    *,
    session_option: SessionOption = None,
    settings: SettingsOptions,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Copy a history into a new session, start no turn, and print its id.

    With MSG, the fork ends before that prompt, or after that reply and its tool results.
    It becomes the current session, unless --name makes it a bookmark. No file changes.

    Examples:
      omni fork --name before-refactor
      omni fork parser 12 -e codex
      omni fork parser@3
    """
    daemon = connect(trust=trust)
    session, message = session_and_message(daemon, words, session_option)
    settled = daemon.call(Fork(session=session, message=message, settings=settings.one()))
    announce_new(settled, as_json)
    if settled.session.name:
        terminal.notice("It is a bookmark, so the current session is still the same.")
