"""What Gemini CLI's own interface adds to a prompt: the files and resources that it names with `@`.

They follow the prompt's words in the same record. Over ACP, Gemini expands nothing.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from omni_daemon.engines.gemini.records import KIND
from omni_protocol.messages import Attachment, Expansion, Part, Text

_OPENING = Text("\n--- Content from referenced files ---")
_LABEL = re.compile(r"\nContent from @(.+):\n")


def with_referenced_files(parts: Sequence[Part]) -> list[Part]:
    """Makes one named part of each file's pieces. Their text stays as the model got it."""
    if _OPENING not in parts[1:]:
        return list(parts)
    start = parts.index(_OPENING, 1)
    expansion = Expansion(engine=KIND)
    files: list[Text | Attachment] = []
    for part in parts[start:]:
        label = _LABEL.fullmatch(part.text) if isinstance(part, Text) else None
        match part, files[-1:]:
            # The opening joins the first file, and a file's text joins its label.
            case Text(text), [Text() as last] if not label or last.text == _OPENING.text:
                name = label[1] if label else last.name
                files[-1] = Text(last.text + text, name, expansion)
            case Text(text), _:
                files.append(Text(text, label[1] if label else "referenced files", expansion))
            case Attachment(), _:
                files.append(replace(part, expansion=expansion))
    return [*parts[:start], *files]
