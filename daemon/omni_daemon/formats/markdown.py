"""A transcript for people to read. Whatever a message holds stays inside its own section."""

import json
import re
from collections.abc import Iterable, Iterator

from omni_protocol.markdown import fenced
from omni_protocol.messages import (
    Attachment,
    Clear,
    Compaction,
    Entry,
    Message,
    Note,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

# A quotation cannot confine these: HTML, images (a viewer fetches them), definitions of links
# and footnotes (they hold for the whole page), and links to anything but the web.
_ESCAPES_A_QUOTE = re.compile(r"<[A-Za-z/!?]|!\[|\]:|\]\((?!https?://)")
_LINE_END = re.compile(r"\r\n?|\n")
_MARKUP = re.compile(r"[\\`*_\[\]<>&#~|$]")


def export(entries: Iterable[Entry], title: str, system: str | None = None) -> str:
    """Messages are numbered from 0, as `omni show` numbers them."""
    blocks = [f"# {_inline(title)}"]
    if system:
        blocks += ["## System", _prose(system)]
    index = 0
    for entry in entries:
        match entry:
            case Message():
                model = f" ({_inline(entry.model)})" if entry.model else ""
                blocks.append(f"## {index}. {entry.role.capitalize()}{model}")
                blocks += _blocks(entry.parts)
                index += 1
            case Clear():
                blocks.append("**The context was cleared.**")
            case Compaction():
                blocks.append("**The context was compacted.**")
                blocks += [_prose(m.text) for m in entry.replacement if m.synthetic and m.text]
            case Note():
                blocks.append(f"**Note:** {_inline(entry.text)}")
    return "\n\n".join(blocks) + "\n"


def _blocks(parts: Iterable[Part]) -> Iterator[str]:
    for part in parts:
        match part:
            case Text(text) if text:
                yield _prose(text)
            case Thinking(text) if text:
                yield from ("**Thinking**", fenced(text))
            case Attachment():
                yield f"**Attachment:** {_inline(part.name or part.media_type)}"
            case ToolCall(_, name, given):
                yield f"**Calls** {_inline(name)}"
                if isinstance(given, str):
                    yield fenced(given)
                else:
                    yield fenced(json.dumps(given, indent=2, ensure_ascii=False), "json")
            case ToolResult():
                yield "**Failed**" if part.is_error else "**Result**"
                for item in part.content:
                    yield from [fenced(item.text)] if isinstance(item, Text) else _blocks([item])


def _prose(text: str) -> str:
    """Quotes the text. It is still rendered, but an unclosed fence or a heading ends with the
    quote.
    """
    if _ESCAPES_A_QUOTE.search(text):
        return fenced(text)
    return "\n".join(f"> {line}" if line else ">" for line in _LINE_END.split(text))


def _inline(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
