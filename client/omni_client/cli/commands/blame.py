import os
import re
from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json
from omni_client.cli.parameters import Argument
from omni_client.render.blame import annotated
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.blame import Blame

GROUP = commands.READ

_WITH_LINES = re.compile(r"(.+):([0-9]{1,18})(?:-([0-9]{1,18}))?", re.DOTALL)


def run(
    file: Annotated[str, Argument("FILE[:LINE]", "LINE may be a range, such as 4-19.", "file")],
    *,
    as_json: Json = False,
) -> None:
    """Show the prompt behind each line of a file, as a session and a message that rerun takes.

    Examples:
      omni blame src/parser.py
      omni blame src/parser.py:42
    """
    lines = connect().call(_request(file))
    if as_json:
        terminal.print_json(lines)
    else:
        terminal.page(annotated(lines))


def _request(word: str) -> Blame:
    match = _WITH_LINES.fullmatch(word)
    if not match or os.path.exists(word):
        return Blame(file=word)
    first, last = int(match[2]), int(match[3] or match[2])
    if not (first and last):
        raise OmniError("usage", "There is no line 0.", "The first line is number 1.")
    return Blame(file=match[1], first=first, last=last)
