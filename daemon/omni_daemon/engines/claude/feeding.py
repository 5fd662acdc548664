"""Messages as the lines that a running Claude Code takes, which are a user's or a reply's.

Most context that it adds by itself, such as a hook's, has a line of another kind. The same words
can be fed as the user's text, but the request then differs in form from a new engine's.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec import Struct

from omni_daemon.engines.claude.expansions import in_file_order
from omni_daemon.engines.claude.records import (
    RawLine,
    block_list,
    forms_in,
    held,
    hook_text,
    is_content,
    is_human,
    own_blocks,
    rendered,
)
from omni_daemon.formats.anthropic_blocks import Block
from omni_daemon.history.expansions import with_attachments
from omni_protocol.messages import Message, Part


class Feed(Struct):
    blocks: list[Block]
    message: Message | None = None
    """None for context that Claude Code added, which is fed as a user's line."""


def line_ids(parts: Iterable[Part]) -> set[str]:
    return {line["uuid"] for part in parts if (line := held(part, "line"))}


def feeds_for(
    tail: Sequence[Message], present: Collection[str], *, is_exact: bool
) -> list[Feed] | None:
    """Returns None if it cannot be exact. The engine still has the lines that are `present`."""
    forms = forms_in(tail)
    feeds: list[Feed] = []
    for message in tail:
        added = [part for part in message.parts if line_ids([part]).difference(present)]
        form = forms.get(message.id)
        if all(map(_can_be_fed, added)) and (form is None or _is_plain(form)):
            feeds += _feeds(message, message, form, present)
        elif is_exact:
            return None
        else:
            feeds += _feeds(message, with_attachments(message), None, present)
    return _results_first(feeds)


def _can_be_fed(part: Part) -> bool:
    line = held(part, "line")
    match line:
        case {"attachment": {"type": "hook_success"}} if not hook_text(line):
            return True  # It sends nothing.
    return _is_plain(line) and not held(part, "early")


def _is_plain(line: RawLine) -> bool:
    match line:
        case {"type": "user", "message": {"content": str() | list()}}:
            return is_human(line.get("origin"))
    return False


def _feeds(
    message: Message, as_fed: Message, form: RawLine | None, present: Collection[str]
) -> Iterator[Feed]:
    is_written = False
    for part in in_file_order(as_fed.parts):
        if line := held(part, "line"):
            if line["uuid"] not in present and (blocks := _blocks_of(line)):
                yield Feed(blocks)
        elif is_content(part) and not is_written:
            is_written = True
            yield Feed(_blocks_of(form) if form else own_blocks(as_fed), message)


def _blocks_of(line: RawLine) -> list[Block]:
    match line:
        case {"type": "user", "message": {"content": str(content) | list(content)}}:
            return block_list(content)
    text = rendered(line) or hook_text(line)
    return block_list(f"<system-reminder>\n{text}\n</system-reminder>") if text else []


def _results_first(feeds: Iterable[Feed]) -> list[Feed]:
    """Nothing may come between a call and its result, so added context waits for the results."""
    ordered: list[Feed] = []
    added: list[Feed] = []
    for feed in feeds:
        if feed.message is None:
            added.append(feed)
        elif feed.message.role == "tool":
            ordered.append(feed)
        else:
            ordered += [*added, feed]
            added = []
    return ordered + added
