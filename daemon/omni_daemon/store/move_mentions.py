"""A part of the step to format 2: moving each `@file` from the reply that held it to its prompt."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import apsw
from msgspec.structs import replace

from omni_daemon.engines.claude.expansions import kept_on_a_reply
from omni_daemon.history.expansions import as_typed, with_expansions
from omni_daemon.history.outline import row_of
from omni_daemon.store.codec import Codec
from omni_protocol.messages import Compaction, Entry, Message, Part

_ENTRY = Codec[Entry](Entry)


def move_mentions(db: apsw.Connection) -> None:
    """Changes the entries in place, so that every revision and every fork has the change."""
    holders: Iterable[Any] = db.execute(
        """SELECT id FROM entries WHERE instr(body, CAST('"about":' AS BLOB))
           AND instr(body, CAST('"attachment":' AS BLOB)) ORDER BY id"""
    ).fetchall()
    for (key,) in holders:
        # A damaged entry must not keep the store from opening.
        with suppress(apsw.CorruptError):
            _move_from(db, key)


def _move_from(db: apsw.Connection, key: int) -> None:
    entry = _get(db, key)
    if isinstance(entry, Compaction):
        if found := _mentions(entry.replacement):
            messages = (with_expansions(_less(m), found.get(m.id, ())) for m in entry.replacement)
            _put(db, key, Compaction(tuple(messages)))
        return
    if not (isinstance(entry, Message) and (found := _mentions([entry]))):
        return
    for prompt_id, parts in found.items():
        # Two imports of one conversation have the same message ids, in different families.
        prompts: Iterable[Any] = db.execute(
            """SELECT DISTINCT e.id FROM entries e JOIN nodes ON entry = e.id WHERE message_id = ?
               AND family IN (SELECT family FROM nodes WHERE entry = ?)""",
            (prompt_id, key),
        ).fetchall()
        for (prompt_key,) in prompts:
            if isinstance(prompt := _get(db, prompt_key), Message):
                # Of two replies to one prompt, the later has the files as they were last sent.
                _put(db, prompt_key, with_expansions(as_typed(prompt), parts))
    _put(db, key, _less(entry))


def _mentions(messages: Iterable[Message]) -> dict[str, list[Part]]:
    found = defaultdict[str, list[Part]](list)
    for message in messages:
        for prompt_id, part in filter(None, map(kept_on_a_reply, message.parts)):
            found[prompt_id].append(part)
    return found


def _less(message: Message) -> Message:
    return replace(message, parts=tuple(p for p in message.parts if not kept_on_a_reply(p)))


def _get(db: apsw.Connection, key: int) -> Entry:
    return _ENTRY.decode(db.execute("SELECT body FROM entries WHERE id = ?", (key,)).get)


def _put(db: apsw.Connection, key: int, entry: Entry) -> None:
    row = row_of(entry, key)
    query = "UPDATE entries SET tokens = ?, preview = ?, body = ? WHERE id = ?"
    db.execute(query, (row.tokens, row.preview, _ENTRY.encode(entry), key))
