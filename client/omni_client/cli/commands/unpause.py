from omni_client.cli import commands
from omni_client.cli.options import Json, Trust, Which
from omni_client.render.sessions import announce
from omni_client.sdk.connection import connect
from omni_protocol.requests.pause import Unpause

GROUP = commands.SESSIONS


def run(which: Which, *, trust: Trust = False, as_json: Json = False) -> None:
    """Release a paused session and send its queue."""
    announce(connect(trust=trust).call(Unpause(session=which.reference)), as_json)
