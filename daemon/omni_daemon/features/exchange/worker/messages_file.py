"""Reading a file that no engine claims: a chat file, JSON Lines of messages, or neither."""

import json
import re
from collections import Counter
from pathlib import Path

from omni_daemon.features.chat_files.chat_file import ChatFile
from omni_daemon.formats import json_lines, omni
from omni_daemon.formats.json_lines import Record, message_of, messages_of
from omni_daemon.formats.unsupported import name_of_format, unsupported
from omni_daemon.history.conversation import Conversation
from omni_protocol.decoding import decode_text
from omni_protocol.errors import OmniError

_OPENING_BYTES = 64 * 1024
# JSON, perhaps after comments or a first line that is damaged.
_JSON_START = re.compile(r'\A\s*(?://.*\n\s*)*[\[{\x1e]|\A.*\n\s*\{.*"role"')
# What shows that JSON which cannot be parsed was meant to hold messages.
_MESSAGE_KEY = re.compile(r"""\b(?:role|messages)["'”]?\s*:|"format"\s*:\s*"omni\"""")


def read(path: Path) -> Conversation | omni.Bundle:
    data = path.read_bytes()
    opening = data[:_OPENING_BYTES].decode(json.detect_encoding(data), "replace")
    if not opening.strip():
        return Conversation(entries=[])
    if not _JSON_START.match(opening):
        raise unsupported(str(path), opening)
    if bundle := omni.read(str(path), data):
        return bundle
    records: list[Record] = []
    try:
        records += json_lines.records_in(decode_text(data, str(path)))
    except json.JSONDecodeError as error:
        raise _damaged_or_unsupported(path, opening, records, error) from None
    except (RecursionError, ValueError):
        # A chat file may have a number of any length, and says itself if it is nested too deeply.
        return ChatFile.read(path).conversation()
    skipped: Counter[str] = Counter()
    match records:
        case [Record(value=[] | {"messages": []})]:
            return Conversation(entries=[])
        case [Record(value=value)] if messages_of(value):
            pass
        case _ if _has_messages(records):
            data = json_lines.as_chat_file(str(path), records, skipped).encode()
        case _:
            raise unsupported(str(path), opening)
    del records
    conversation = ChatFile(path, data, path.stat().st_mtime).conversation()
    conversation.skipped += skipped
    return conversation


def _has_messages(records: list[Record]) -> bool:
    return any(message_of(value) or messages_of(value) for _, value in records)


def _damaged_or_unsupported(
    path: Path, opening: str, before: list[Record], error: json.JSONDecodeError
) -> OmniError:
    is_meant = _MESSAGE_KEY.search(opening) and not name_of_format(opening)
    if not (_has_messages(before) or is_meant):
        return unsupported(str(path), opening)
    place = f"{path}, line {error.lineno}, column {error.colno}"
    hint = "Correct it there. JSON takes double quotes, no comments and no trailing comma."
    if before:
        hint = "Correct or remove that line. Each line is one JSON object, with no comma after it."
    return OmniError("usage", f"{place}: not valid JSON ({error.msg.removesuffix(' at')}).", hint)
