from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json
from omni_client.cli.parameters import Argument
from omni_client.interact.file_lines import blame_request
from omni_client.render.blame import annotated
from omni_client.sdk.connection import connect

GROUP = commands.READ


def run(
    file: Annotated[
        str, Argument("FILE[:LINE]", "LINE may be a range, such as 4-19 or 4-.", "file")
    ],
    *,
    as_json: Json = False,
) -> None:
    """Show the prompt behind each line of a file, as a session and a message that rerun takes.

    Examples:
      omni blame src/parser.py
      omni blame src/parser.py:42
    """
    lines = connect().call(blame_request(file))
    if as_json:
        terminal.print_json(lines)
    else:
        terminal.page(annotated(lines))
