from omni_client.cli import commands
from omni_client.cli.options import Json, SettingsOptions, Trust
from omni_client.render.settled import announce_new
from omni_client.sdk.connection import connect
from omni_protocol.requests.new import New

GROUP = commands.SESSIONS


def run(*, settings: SettingsOptions, trust: Trust = False, as_json: Json = False) -> None:
    """Make an empty session, make it current, and print its id.

    Examples:
      omni new -e claude:sonnet --permissions edits --name parser
    """
    announce_new(connect(trust=trust).call(New(settings=settings.one())), as_json)
