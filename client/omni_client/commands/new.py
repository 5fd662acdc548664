from omni_client import commands, terminal
from omni_client.connection import connect
from omni_client.options import Json, SettingsOptions
from omni_protocol.requests.sessions import New

GROUP = commands.SESSIONS


def run(*, settings: SettingsOptions, as_json: Json = False) -> None:
    """Make an empty session, make it current, and print its id.

    Examples:
      omni new -e claude:sonnet --permissions edits --name parser
    """
    settled = connect().call(New(settings.one()))
    terminal.notice(*settled.notices)
    if as_json:
        terminal.print_json(settled.session)
    else:
        terminal.out.line(settled.session.id)
