from omni_client.cli import commands
from omni_client.cli.options import Json, Which
from omni_client.render.sessions import announce, mention_jobs
from omni_client.sdk.connection import connect
from omni_protocol.requests.archive import Archive

GROUP = commands.SESSIONS


def run(which: Which, *, as_json: Json = False) -> None:
    """Hide a session from the list. Sending to it brings it back."""
    session = connect().call(Archive(session=which.reference))
    announce(session, as_json)
    mention_jobs(session)
