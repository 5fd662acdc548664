"""How two histories differ, as text. The marks are those of `git diff --word-diff`."""

from collections.abc import Callable, Iterable

from omni_client.terminal import Style
from omni_protocol.differences import Difference, Line
from omni_protocol.requests.log import LoggedRevision

Styler = Callable[..., str]
"""It takes a text and any styles, as `Screen.text` does."""

_WHOLE_LINES = {"same": " ", "removed": "-", "added": "+", "skipped": "…"}
_WORDS = {"removed": "[-{}-]", "added": "{{+{}+}}"}
_STYLES: dict[str, tuple[Style, ...]] = {
    "removed": ("red",),
    "added": ("green",),
    "skipped": ("dim",),
}


def unstyled(text: str, *styles: Style) -> str:
    return text


def difference_blocks(differences: Iterable[Difference], styled: Styler) -> str:
    return "".join(
        f"{line}\n"
        for each in differences
        for line in (styled(_heading(each), "cyan"), *(_line(x, styled) for x in each.lines))
    )


def revision_block(revision: LoggedRevision, about: str, styled: Styler) -> str:
    current = " (current)" if revision.current else ""
    title = styled(f"Revision {revision.number}{current}", "bold", "yellow")
    heading = f"{title}  {styled(about, 'dim')}\n{styled(f'{revision.kind}: {revision.summary}')}\n"
    return heading + difference_blocks(revision.differences or (), styled)


def _heading(difference: Difference) -> str:
    indexes = dict.fromkeys(str(at) for at in (difference.old, difference.new) if at is not None)
    words = (" → ".join(indexes), f"[{difference.role}]", difference.kind)
    return f"@@ {' '.join(filter(None, words))} @@"


def _line(line: Line, styled: Styler) -> str:
    if len(line) == 1:
        [span] = line
        return styled(f"{_WHOLE_LINES[span.kind]} {span.text}", *_STYLES.get(span.kind, ()))
    return "~ " + "".join(
        styled(_WORDS.get(span.kind, "{}").format(span.text), *_STYLES.get(span.kind, ()))
        for span in line
    )
