"""What an error means for an engine that can call any provider, and so has the words of many."""

import re

from omni_daemon.engines.common.errors import kind_of
from omni_protocol.errors import ErrorKind

_REFUSALS: dict[ErrorKind, str] = {
    "reasoning_refused": r"signature|encrypted.content|`thinking`|'reasoning'",
    "attachment_refused": r"(valid|unsupported|process|support) image|too much media"
    r"|image(_url| input|\.source| dimensions| exceeds| does not match)",
    "shape_refused": r"roles must alternate|expected last role|unexpected role",
    "context_too_long": r"input token count|exceeds? (the )?(available )?context",
}


def kind_of_refusal(words: str, status: int | None) -> ErrorKind:
    if status == 404 and "model" in words:
        return "unknown_model"
    if status in (None, 400, 422, 500):
        for kind, signs in _REFUSALS.items():
            if re.search(signs, words, re.IGNORECASE):
                return kind
    return kind_of(words, status)
