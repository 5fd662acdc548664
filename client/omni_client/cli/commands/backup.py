from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.parameters import Argument
from omni_client.sdk.connection import connect
from omni_protocol.requests.backup import BackUp

GROUP = commands.SET_UP


def run(file: Annotated[str, Argument("FILE", "A new file, readable only by you.")]) -> None:
    """Copy the store, with every session in it, while turns go on.

    The copy is checked for damage before it gets its name. To restore it, run `omni daemon stop`,
    move omni.db and any omni.db-wal and omni.db-shm out of omni's folder, and copy FILE there as
    omni.db. That folder is $OMNI_HOME, or else ~/.local/share/omni.

    Examples:
      omni backup ~/omni-$(date +%F).db
    """
    terminal.out.line(connect().call(BackUp(file=file)))
