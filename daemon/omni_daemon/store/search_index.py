"""The search index: a cache beside the store, with one file, or shard, for each run of entries.

A shard says which entries may hold a text, by their trigrams, and records how far it has indexed.
It is not part of the store, so it never makes a write there wait. To erase something from it, the
shard is deleted and built again.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw
from msgspec import Struct

from omni_daemon.store.codec import Codec
from omni_daemon.store.database import Db
from omni_daemon.store.search_text import words_of
from omni_protocol import limits
from omni_protocol.messages import Message, Role

ENTRIES_PER_FILE = 2**14

_BATCH_BYTES = limits.MIB
# A smaller batch is not worth indexing: searching it directly takes a few milliseconds.
_LEAST_BATCH_BYTES = limits.MIB // 8
# Matching more trigrams would cost more than checking the false candidates that they rule out.
_MOST_TRIGRAMS = 8
# A shard of another version is built again. It goes up when the text of stored entries changes.
_VERSION = 1
_SCHEMA = f"""
PRAGMA user_version = {_VERSION};
CREATE VIRTUAL TABLE words USING fts5 (
    text, content = '', detail = none, columnsize = 0, tokenize = 'trigram case_sensitive 1');
CREATE VIRTUAL TABLE trigrams USING fts5vocab (words, row);
CREATE TABLE messages (id INTEGER PRIMARY KEY, family INTEGER, role TEXT, time REAL);
CREATE TABLE families (family INTEGER PRIMARY KEY, newest REAL);
-- The last entry that was taken in. Its message id tells whether this is still the same store.
CREATE TABLE progress (last INTEGER, message_id TEXT);
"""

_MESSAGE = Codec[Message](Message)

Candidate = tuple[float, int]
"""A message's time and its entry."""


class Query:
    """Turns a folded text into an FTS5 expression, in which the text is always quoted."""

    def __init__(self, needle: str) -> None:
        self._needle = _indexable(needle)
        self._rarest: list[str] = []

    def expression(self, file: Db) -> str:
        needle = self._needle
        if len(needle) < 3:
            query = "SELECT term FROM trigrams WHERE term >= ? AND term <= ?"
            rows: Iterable[Any] = file.execute(query, (needle, needle + "\U0010ffff" * 2))
            return " OR ".join(_quoted(term) for (term,) in rows)
        if not self._rarest:  # Any choice is correct, so the first file decides for all.
            trigrams = sorted({needle[at : at + 3] for at in range(len(needle) - 2)})
            count = "SELECT doc FROM trigrams WHERE term = ?"
            trigrams.sort(key=lambda trigram: file.execute(count, (trigram,)).get or 0)
            self._rarest = trigrams[:_MOST_TRIGRAMS]
        return " AND ".join(map(_quoted, self._rarest))


def _quoted(term: str) -> str:
    return '"' + term.replace('"', '""') + '"'


class Survey(Struct):
    """What a search needs to know of one shard."""

    file: Db | None
    last: int
    """The entries after this one are not indexed yet."""
    newest: float | None
    """The time of the newest message that could be a hit."""

    def candidates(
        self, queries: Sequence[Query] | None, families: str | None, role: Role | None
    ) -> list[Candidate]:
        """Returns the possible hits of any query, oldest first. With None, all messages are.

        `families` is a JSON list. Raises `apsw.Error` if the file is damaged.
        """
        if not self.file:
            return []
        expressions = filter(None, (query.expression(self.file) for query in queries or ()))
        expression = " OR ".join(f"({each})" for each in expressions)
        if queries is not None and not expression:
            return []
        matching = "words CROSS JOIN messages ON id = words.rowid WHERE words MATCH ?1"
        rows: Iterable[Any] = self.file.execute(
            f"""SELECT time, id FROM {matching if expression else "messages WHERE 1"}
                AND +id <= ?2 AND (?3 IS NULL OR role = ?3)
                AND (?4 IS NULL OR family IN (SELECT value FROM json_each(?4)))
                ORDER BY time, id""",
            (expression, self.last, role, families),
        )
        return list(rows)


class Shard:
    """One file of the index, checked against the store as one transaction sees it."""

    def __init__(self, db: Db, number: int) -> None:
        self._db = db
        self.path = _folder(db) / f"{number}.db"
        self.start = number * ENTRIES_PER_FILE - 1
        self.end = self.start + ENTRIES_PER_FILE
        """The shard covers the entries after `start`, up to and including `end`."""

    @contextmanager
    def _opened(self, flags: int = apsw.SQLITE_OPEN_READONLY) -> Iterator[Db]:
        with closing(apsw.Connection(str(self.path), flags=flags)) as file:
            file.set_busy_timeout(5000)
            yield file

    def _progress(self, file: Db) -> int:
        if file.pragma("user_version") != _VERSION:
            return self.start
        last, message_id = file.execute("SELECT * FROM progress").get
        query = "SELECT message_id IS ? FROM entries WHERE id = ?"
        return int(last) if self._db.execute(query, (message_id, last)).get else self.start

    def survey(self, families: set[int] | None, files: ExitStack) -> Survey:
        """The file stays open until `files` closes, so deleting it meanwhile does no harm."""
        with suppress(apsw.Error):
            file = files.enter_context(self._opened())
            if (last := self._progress(file)) > self.start:
                if families is None:
                    return Survey(file, last, file.execute("SELECT max(newest) FROM families").get)
                rows: Iterable[Any] = file.execute("SELECT * FROM families")
                times = (time for family, time in rows if family in families)
                return Survey(file, last, max(times, default=None))
        return Survey(None, self.start, None)

    def take_more(self) -> bool:
        """Indexes one batch, and returns whether there was one."""
        last = self.start
        with suppress(apsw.Error), self._opened(apsw.SQLITE_OPEN_READWRITE) as file:
            last = self._progress(file)
        if last == self.start:
            _delete(self.path)
        rows, size = self._batch_after(last)
        is_full = self._db.execute("SELECT max(id) FROM entries").get >= self.end
        if not rows or (size < _LEAST_BATCH_BYTES and not is_full):
            return False
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        with self._opened(apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE) as file:
            file.pragma("auto_vacuum", "full")
            file.pragma("cache_spill", False)  # A spill would lock searches out until the commit.
            with file:
                if last == self.start:
                    file.execute(_SCHEMA)
                _add(file, rows)
                if is_full and size <= _BATCH_BYTES:
                    file.execute("INSERT INTO words (words) VALUES ('optimize')")
        return True

    def forget(self, key: int) -> None:
        with suppress(apsw.Error), self._opened() as file:
            if self.start < self._progress(file) < key:
                return
        _delete(self.path)

    def _batch_after(self, last: int) -> tuple[list[Any], int]:
        batch, size = [], 0
        rows: Iterable[Any] = self._db.execute(
            """SELECT id, message_id, (SELECT family FROM nodes WHERE entry = e.id), body
               FROM entries e WHERE id > ? AND id <= ?""",
            (last, self.end),
        )
        for row in rows:
            batch.append(row)
            if (size := size + len(row[3])) > _BATCH_BYTES:
                break
        return batch, size


def readable(body: bytes) -> Message | None:
    """Returns None for a damaged message, which must not keep the rest from being found."""
    with suppress(apsw.CorruptError):
        return _MESSAGE.decode(body)
    return None


def _add(file: Db, rows: list[Any]) -> None:
    for key, message_id, family, body in rows:
        if message_id and family is not None and (message := readable(body)):
            # The padding makes each character the start of a trigram, for short queries.
            text = _indexable(words_of(message).casefold()) + "\n\n"
            file.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (key, text))
            about = (key, family, message.role, message.time)
            file.execute("INSERT INTO messages VALUES (?, ?, ?, ?)", about)
    file.execute(
        """INSERT INTO families SELECT family, max(time) FROM messages WHERE id >= ? GROUP BY family
           ON CONFLICT DO UPDATE SET newest = max(newest, excluded.newest);
           DELETE FROM progress; INSERT INTO progress VALUES (?, ?)""",
        (rows[0][0], *rows[-1][:2]),
    )


def _indexable(text: str) -> str:
    return text.replace("\0", " ")


def _folder(db: Db) -> Path:
    return Path(db.filename).parent / "index"


def _delete(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(".db-journal").unlink(missing_ok=True)


def shards(db: Db) -> list[Shard]:
    last = db.execute("SELECT max(id) FROM entries").get
    return [Shard(db, number) for number in range(last // ENTRIES_PER_FILE + 1 if last else 0)]


def catch_up(db: Db, first: int) -> int | None:
    """Indexes one batch, from shard `first` on. Returns its shard, or None if all is indexed."""
    if db.execute("SELECT count(*) FROM staged_entries").get:
        return None  # An import is under way, and its entries have no family yet.
    current = shards(db)
    for number in range(first, len(current)):
        if current[number].take_more():
            return number
    for stray in {*_folder(db).glob("*.db")} - {shard.path for shard in current}:
        _delete(stray)
    return None


def forget(db: Db, entries: Iterable[int]) -> None:
    """Erases all trace of entries that are about to change or go. No batch may be under way."""
    earliest = {key // ENTRIES_PER_FILE: key for key in sorted(entries, reverse=True)}
    for number, key in earliest.items():
        Shard(db, number).forget(key)
