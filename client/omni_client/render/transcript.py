"""Messages and notes as plain text."""

import re
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from omni_client.render import words
from omni_client.render.diff import coloured
from omni_client.terminal import Style, out
from omni_protocol.messages import (
    Attachment,
    Part,
    Role,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    describe_call,
    first_line,
)
from omni_protocol.views import Session, ShownMessage, ShownNote, Transcript

_ROLE_STYLES: dict[Role, Style] = {"user": "cyan", "assistant": "green", "tool": "magenta"}
_RESULT_LINES = 6
_DIFF_LINES = 12
# The lines that follow these name the file again.
_GIT_HEADER = re.compile(r"^diff --git .*\n(?:[a-z].*\n)*(?=--- )", re.MULTILINE)


def heading(session: Session) -> str:
    label, style = words.status_label(session.status)
    facts = (
        session.name,
        words.engine_and_model(session),
        session.cwd,
        words.cost(session.usage.cost),
    )
    about = out.text("  ".join(filter(None, facts)), "dim")
    return f"{out.text(session.id, 'bold')}  {out.text(label, style)}  {about}\n"


def _folded(text: str) -> str:
    lines = text.rstrip("\n").split("\n")
    shown = [words.clipped(line[:400], 200) for line in lines[:_RESULT_LINES]]
    return "\n".join(shown + ["…"] * (len(lines) > _RESULT_LINES))


def _parts(parts: tuple[Part, ...], in_full: bool, is_result: bool = False) -> Iterator[str]:
    for part in parts:
        match part:
            case Text(name=str(name)) if not in_full:
                yield out.text(f"(attached: {name})", "dim")
            case Text() if is_result and not in_full:
                yield out.text(_folded(part.text), "dim")
            case Text():
                yield out.text(part.text)
            case Thinking() if part.text:
                yield out.text(
                    f"(thinking) {part.text if in_full else first_line(part.text)}", "dim"
                )
            case Attachment():
                yield out.text(f"(attached: {part.name or part.media_type})", "dim")
            case ToolCall() if in_full:
                arguments = msgspec.json.format(msgspec.json.encode(part.input)).decode()
                yield out.text(f"→ {part.name} {arguments}", "magenta")
            case ToolCall():
                yield out.text(f"→ {describe_call(part)}", "magenta")
            case ToolResult():
                yield from _parts(part.content, in_full, is_result=True)


def role_title(index: int | None, role: Role) -> str:
    return out.text(f"{'-' if index is None else index} [{role}]", "bold", _ROLE_STYLES[role])


def calls_of(message: ShownMessage) -> str:
    calls = tuple(part for part in message.parts if isinstance(part, ToolCall))
    return "".join(f"{piece}\n" for piece in _parts(calls, in_full=False))


def message_heading(message: ShownMessage, with_size: bool = False) -> str:
    failed = any(isinstance(part, ToolResult) and part.is_error for part in message.parts)
    remarks = (
        "error" if failed else "",
        "not typed" if message.synthetic and message.role == "user" else "",
        f"~{message.tokens:,} tokens" if with_size else "",
    )
    title = role_title(message.index, message.role)
    return f"{title} {out.text(', '.join(filter(None, remarks)), 'dim')}".rstrip() + "\n"


def message_block(message: ShownMessage, in_full: bool = False, with_size: bool = False) -> str:
    body = "".join(f"{piece}\n" for piece in _parts(message.parts, in_full))
    diffs = "".join(_diff_block(diff, in_full) for diff in dict.fromkeys(message.diffs.values()))
    return message_heading(message, with_size) + body + diffs


def _diff_block(diff: str, in_full: bool) -> str:
    if in_full:
        return coloured(out, diff, bold_headers=True)
    lines = _GIT_HEADER.sub("", diff).rstrip("\n").split("\n")
    shown = "".join(f"{words.clipped(line[:400], 200)}\n" for line in lines[:_DIFF_LINES])
    more = "…\n" if len(lines) > _DIFF_LINES else ""
    return coloured(out, shown + more, bold_headers=True)


def note_block(note: ShownNote) -> str:
    text = f"aside: {note.text}" if note.kind == "aside" else note.text
    marked = "\n".join(f"※ {line}".rstrip() for line in text.split("\n"))
    return out.text(marked, "red" if note.kind == "error" else "yellow") + "\n"


def in_order(transcript: Transcript) -> Iterator[ShownMessage | ShownNote]:
    notes: defaultdict[int | None, list[ShownNote]] = defaultdict(list)
    for note in transcript.notes:
        notes[note.after].append(note)
    yield from notes.pop(None, ())
    for message in transcript.messages:
        yield message
        yield from notes.pop(message.index, ())


def transcript_blocks(
    transcript: Transcript, in_full: bool = False, with_size: bool = False
) -> list[str]:
    return [
        note_block(item) if isinstance(item, ShownNote) else message_block(item, in_full, with_size)
        for item in in_order(transcript)
    ]
