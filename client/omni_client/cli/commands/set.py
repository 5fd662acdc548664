from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, SettingsOptions, Trust, Which
from omni_client.cli.parameters import Option
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.set import ListGrants, RevokeGrants, Set
from omni_protocol.settings import Settings

GROUP = commands.SESSIONS


def run(
    which: Which,
    *,
    settings: SettingsOptions,
    revoke: Annotated[
        bool, Option("--revoke", "Take back all that was allowed for the session.")
    ] = False,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Change a session's settings, its engine included.

    The name and the permission mode can change during a turn too.

    Examples:
      omni set . -e gemini
      omni set . --permissions edits --name parser
    """
    if settings.one() == Settings() and not revoke:
        raise OmniError("usage", "No setting was given.", "`omni set --help` lists them.")
    daemon = connect(trust=trust)
    if revoke:
        grants = daemon.call(ListGrants(session=which.reference))
        daemon.call(RevokeGrants(session=which.reference))
        terminal.notice(*(f"No longer allowed: {grant}" for grant in grants))
    settled = daemon.call(Set(session=which.reference, settings=settings.one()))
    terminal.notice(*settled.notices)
    session = settled.session
    if as_json:
        terminal.print_json(session)
    else:
        fields = ("name", "engine", "model", "thinking", "permissions", "cwd")
        facts = (f"{field} {value}" for field in fields if (value := getattr(session, field)))
        terminal.out.line(f"{session.id}  {', '.join(facts)}")
