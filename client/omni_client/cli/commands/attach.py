import os
import sys
from typing import Annotated

from omni_client.cli import commands
from omni_client.cli.options import SettingsOptions, Trust, Which
from omni_client.cli.parameters import Option
from omni_client.interact.offer import offer_native
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.attach import Preview
from omni_protocol.settings import Settings

GROUP = commands.TALK


def run(
    which: Which,
    *,
    new: Annotated[bool, Option("--new", "Start a new session.")] = False,
    newest: Annotated[
        bool, Option("-c --continue", "Open the newest session in this directory.")
    ] = False,
    settings: SettingsOptions,
    trust: Trust = False,
) -> None:
    """Chat in this terminal. Bare `omni` does the same.

    With no current session it starts one. ? lists the keys.
    Ctrl-D leaves, and a running turn goes on.

    Examples:
      omni attach parser
      omni attach --new -e codex --permissions edits
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        hint = "Use `omni send` and `omni watch` instead."
        raise OmniError("usage", "The chat needs a terminal that can move its cursor.", hint)
    daemon = connect("chat", trust=trust)
    settled = daemon.call(
        Preview(session=which.reference, new=new, newest=newest, settings=settings.one())
    )
    is_bare = not (settled.session.id or new or newest or settings.one() != Settings())
    if is_bare and (chosen := offer_native(daemon)):
        settled = daemon.call(Preview(session=chosen))

    from omni_client.chat.screen import run_chat

    run_chat(daemon, settled, settings.one())
