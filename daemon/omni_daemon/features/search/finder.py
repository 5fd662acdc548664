"""Finding text. The index and a scan of unindexed entries give candidates, which are checked."""

import heapq
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from typing import Any
from unicodedata import normalize

import apsw

from omni_daemon.features.search.needles import needles_of
from omni_daemon.features.search.snippet import find_folded, snippet_around
from omni_daemon.history.patterns import Pattern
from omni_daemon.store import chain, search_index, sessions
from omni_daemon.store.database import Db
from omni_daemon.store.search_index import Candidate, Survey
from omni_daemon.store.search_text import folded, words_of
from omni_daemon.store.sessions import StoredSession
from omni_protocol.requests.search import Hit, Search

# JSON escapes these characters, and a combining accent would join the last letter of an escape.
_OTHER_IN_JSON = re.compile(r'["\\\x00-\x1f\u0300-\u036f]')


class Finder:
    """One search. `wanted.session` must be a full id, and `wanted.cwd` a real path."""

    def __init__(self, db: Db, wanted: Search) -> None:
        self._db, self._wanted = db, wanted
        self._find: Callable[[str], tuple[int, int] | None]
        if wanted.regex:
            pattern = normalize("NFC", wanted.query)
            self._find, needles = Pattern(pattern, ignore_case=True).search, needles_of(pattern)
        else:
            needles = [folded(wanted.query)]
            self._find = partial(find_folded, needles[0])
        self._queries = [*map(search_index.Query, needles)] if needles else None
        self._pieces = [max(_OTHER_IN_JSON.split(each), key=len) for each in needles or [""]]
        self._pieces_in_bytes = [piece.encode() for piece in self._pieces]
        self._sessions = self._filtered_sessions()
        self._families = None if self._sessions is None else {*self._sessions.values()}
        self._families_json = json.dumps([*self._families]) if self._families else None
        self._members = cache(self._members_of)

    def hits(self, limit: int) -> list[Hit]:
        """Returns up to `limit` hits, newest first."""
        found: dict[tuple[str, str], Hit] = {}
        with ExitStack() as files:
            for key in self._candidates(files) if self._sessions != {} else ():
                if hit := self._hit(key):
                    # Two imported files may hold the same message, as when the engine forked.
                    found.setdefault((hit.message, hit.snippet), hit)
                    if len(found) == limit:
                        break
        return list(found.values())

    def _filtered_sessions(self) -> dict[str, int] | None:
        """Returns the family of each session that passes the filters, or None with no filter."""
        wanted = self._wanted
        conditions = {
            "id = :session": wanted.session,
            # "0" is the character after "/".
            "(cwd = :cwd OR cwd > :top || '/' AND cwd < :top || '0')": wanted.cwd,
            "CAST(record AS TEXT) ->> '$.session.engine' = :engine": wanted.engine,
        }
        if not (where := " AND ".join(text for text, value in conditions.items() if value)):
            return None
        values = {
            "session": wanted.session,
            "cwd": wanted.cwd,
            "top": wanted.cwd and wanted.cwd.rstrip("/"),
            "engine": wanted.engine,
        }
        rows: Any = self._db.execute(f"SELECT id, family FROM sessions WHERE {where}", values)
        return dict(rows)

    def _candidates(self, files: ExitStack) -> Iterator[int]:
        """Yields entry keys, newest first. A shard is queried only when its entries are next."""
        unasked: list[tuple[float, int, Survey]] = []
        runs: list[list[Candidate]] = []  # Each run is sorted, with the newest last.
        for shard in search_index.shards(self._db):
            survey = shard.survey(self._families, files)
            runs.append(self._scan(survey.last, shard.end))
            if survey.newest is not None:
                unasked.append((survey.newest, shard.start, survey))
        unasked.sort()
        heap: list[tuple[float, int, list[Candidate]]] = []
        while runs or heap or unasked:
            if runs:
                if run := runs.pop():
                    time, key = run.pop()
                    heapq.heappush(heap, (-time, -key, run))
            elif unasked and (not heap or unasked[-1][0] >= -heap[0][0]):
                runs.append(self._ask(*unasked.pop()[1:]))
            else:
                _, negative_key, run = heapq.heappop(heap)
                runs.append(run)
                yield -negative_key

    def _ask(self, start: int, survey: Survey) -> list[Candidate]:
        try:
            return survey.candidates(self._queries, self._families_json, self._wanted.role)
        except apsw.Error:
            return self._scan(start, survey.last)

    def _may_match(self, body: bytes) -> bool:
        """Looks in the raw JSON for a piece of the query, to avoid parsing most entries."""
        if "" in self._pieces:
            return True
        if body.isascii():
            return any(map(body.lower().__contains__, self._pieces_in_bytes))
        return any(map(folded(body.decode(errors="replace")).__contains__, self._pieces))

    def _scan(self, after: int, last: int) -> list[Candidate]:
        """Finds candidates without the index."""
        if after >= last:
            return []
        rows: Iterable[Any] = self._db.execute(
            """SELECT id, body FROM entries e WHERE id > ?1 AND id <= ?2 AND message_id IS NOT NULL
               AND (?3 IS NULL OR kind = ?3)
               AND (?4 IS NULL OR (SELECT family FROM nodes WHERE entry = e.id)
                                  IN (SELECT value FROM json_each(?4)))""",
            (after, last, self._wanted.role, self._families_json),
        )
        likely = ((search_index.readable(body), key) for key, body in rows if self._may_match(body))
        return sorted((message.time, key) for message, key in likely if message)

    def _hit(self, key: int) -> Hit | None:
        db = self._db
        body = db.execute("SELECT body FROM entries WHERE id = ?", (key,)).get
        if not (body and self._may_match(body) and (message := search_index.readable(body))):
            return None
        if not (span := self._find(words := words_of(message))):
            return None
        rows: Any = db.execute("SELECT id, family FROM nodes WHERE entry = ?", (key,)).fetchall()
        nodes = [chain.get_node(db, node_id) for node_id, _ in rows]
        for record in self._members(rows[0][1]) if rows else ():
            for node in nodes:
                if chain.contains(db, record.head, node):
                    snippet, match = snippet_around(words, *span)
                    return Hit(
                        session=record.session.id,
                        index=node.count - 1,
                        role=message.role,
                        snippet=snippet,
                        match=match,
                        message=message.id,
                        time=message.time,
                        title=record.session.title,
                    )
        return None

    def _members_of(self, family: int) -> list[StoredSession]:
        members = sessions.in_family(self._db, family)
        passing = [m for m in members if self._sessions is None or m.session.id in self._sessions]
        return sorted(passing, key=lambda record: record.session.created)
