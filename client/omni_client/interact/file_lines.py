"""Reads `FILE[:LINE]`, as a user types it."""

import os
import re

from omni_protocol.errors import OmniError
from omni_protocol.requests.blame import Blame

_WITH_LINES = re.compile(r"(.+):([0-9]{1,18})(-[0-9]{0,18})?", re.DOTALL)


def blame_request(word: str) -> Blame:
    match = _WITH_LINES.fullmatch(word)
    if not match or os.path.exists(word):
        return Blame(file=word)
    first = int(match[2])
    last = None if match[3] == "-" else int(match[3][1:] if match[3] else first)
    if 0 in (first, last):
        raise OmniError("usage", "There is no line 0.", "The first line is number 1.")
    return Blame(file=match[1], first=first, last=last)
