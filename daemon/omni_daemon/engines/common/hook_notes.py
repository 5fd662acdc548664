"""What `omni context` says of text that the user's hooks gave the model."""

from collections.abc import Iterable

from omni_daemon.history.changes import two_ends

_MOST_QUOTED = 5
_QUOTED_CHARACTERS = 400


def hook_notes(texts: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(filter(None, map(str.strip, texts))))
    earlier, latest = distinct[:-_MOST_QUOTED], distinct[-_MOST_QUOTED:]
    notes = [f"Hooks added text that is not quoted here: {len(earlier)} more."] if earlier else []
    return notes + [f"A hook added this: {two_ends(text, _QUOTED_CHARACTERS)}" for text in latest]
