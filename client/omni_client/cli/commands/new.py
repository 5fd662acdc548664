from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, SettingsOptions, Trust
from omni_client.sdk.connection import connect
from omni_protocol.requests.new import New

GROUP = commands.SESSIONS


def run(*, settings: SettingsOptions, trust: Trust = False, as_json: Json = False) -> None:
    """Make an empty session, make it current, and print its id.

    Examples:
      omni new -e claude:sonnet --permissions edits --name parser
    """
    settled = connect(trust=trust).call(New(settings=settings.one()))
    terminal.notice(*settled.notices)
    if settled.untrusted:
        terminal.notice("This folder has its own hooks, servers or settings. A send needs --trust.")
    if as_json:
        terminal.print_json(settled.session)
    else:
        terminal.out.line(settled.session.id)
