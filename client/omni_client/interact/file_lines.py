"""Reads `FILE[:LINE]`, as a user types it."""

import os
import re

from omni_protocol.errors import OmniError
from omni_protocol.requests.blame import Blame

_WITH_LINES = re.compile(r"(.+):([0-9]{1,18})(?:-([0-9]{1,18}))?", re.DOTALL)


def blame_request(word: str) -> Blame:
    match = _WITH_LINES.fullmatch(word)
    if not match or os.path.exists(word):
        return Blame(file=word)
    first, last = int(match[2]), int(match[3] or match[2])
    if not (first and last):
        raise OmniError("usage", "There is no line 0.", "The first line is number 1.")
    return Blame(file=match[1], first=first, last=last)
