from omni_client.cli import commands
from omni_client.cli.options import Json, Which
from omni_client.render.sessions import announce
from omni_client.sdk.connection import connect
from omni_protocol.requests.pause import Pause

GROUP = commands.SESSIONS


def run(which: Which, *, as_json: Json = False) -> None:
    """Pause a session: a running turn finishes, and whatever is sent then queues."""
    announce(connect().call(Pause(session=which.reference)), as_json)
