"""The `replace` lines of a plan, which act on the history that its other lines leave."""

from collections.abc import Sequence

from msgspec.structs import replace

from omni_daemon.history.changes import in_place_of
from omni_daemon.history.outline import ROLES, Row
from omni_daemon.history.replacing import Replacer, replaced
from omni_daemon.history.rewritten import Rewritten
from omni_daemon.history.steps import Replacement
from omni_protocol.messages import Compaction, Cut, Entry, Message, Note, Opaque, new_message_id


def apply_replacements(result: Rewritten, replacements: Sequence[Replacement]) -> None:
    _Pass(result, replacements).run()


class _Pass:
    def __init__(self, result: Rewritten, replacements: Sequence[Replacement]) -> None:
        self._result = result
        self._replacers = list(map(Replacer, replacements))
        self._new_ids: dict[str, str] = {}
        self._replacers_of: dict[str, list[Replacer]] = {}

    def run(self) -> None:
        result = self._result
        old_indexes = {row.key: index for index, row in result.successors.items()}
        new_rows: dict[int, Row] = {}
        rows, index, is_after_change = [], 0, False
        for old in result.rows:
            # A new message or a summary is in a range if the message before it is.
            index = old_indexes.get(old.key, index)
            row = self._row(old, [each for each in self._replacers if each.covers(index)])
            if row is not old:
                new_rows[old.key] = row
            if row.kind == "clear":
                is_after_change = False
            elif row.kind == "compaction":
                is_touched = is_after_change or row is not old
                is_after_change = (is_touched and self._is_lost(row)) or row is not old
            elif row is not old:
                is_after_change = True
            is_stale = is_after_change and row.kind not in ("note", "aside")
            rows.append(replace(row, intact=0) if is_stale else row)
        result.rows = rows
        for key, row in new_rows.items():
            if key in old_indexes:
                result.successors[old_indexes[key]] = row
                result.fates.setdefault(old_indexes[key], "changed")
        result.replayed = [new_rows.get(row.key, row) for row in result.replayed]
        result.added = {
            at: [new_rows.get(row.key, row) for row in added] for at, added in result.added.items()
        }
        result.occurrences = [each.count for each in self._replacers]
        result.notices += [
            f"{each.replacement.old[:80]!r} was not found."
            for each in self._replacers
            if not each.count and each.replacement.old != each.replacement.new
        ]

    def _row(self, row: Row, replacers: list[Replacer]) -> Row:
        if row.kind not in (*ROLES, "compaction", "cut", "repair"):
            return row
        if row.kind in ROLES and not replacers:
            return row
        entry = self._result.load(row)
        new = self._entry(entry, row.tokens, replacers)
        return row if new is entry else self._result.make(new)

    def _entry(self, entry: Entry, tokens: int, replacers: list[Replacer]) -> Entry:
        """Returns the very same entry if nothing in it changes."""
        match entry:
            case Message():
                self._replacers_of[entry.id] = replacers
                new = replaced(entry, replacers)
                if new is entry:
                    return entry
                new = in_place_of(entry, tokens, self._renamed(new))
                self._result.replaces[new.id] = self._result.replaces.pop(entry.id, entry.id)
                return new
            case Compaction():
                return self._compaction(entry, replacers)
            case Cut():
                cut = replace(entry, first=self._ids(entry.first)[0], task=self._ids(*entry.task))
                return entry if cut == entry else cut
            case Note(repair=repair) if repair:
                new_repair = replace(repair, unattached=self._ids(*repair.unattached))
                return entry if new_repair == repair else replace(entry, repair=new_repair)
        return entry

    def _ids(self, *old: str) -> tuple[str, ...]:
        return tuple(self._new_ids.get(each, each) for each in old)

    def _renamed(self, message: Message) -> Message:
        new_id = self._new_ids.setdefault(message.id, new_message_id())
        parts = (
            replace(part, about=new_id)
            if isinstance(part, Opaque) and part.about == message.id
            else part
            for part in message.parts
        )
        return replace(message, id=new_id, parts=tuple(parts))

    def _compaction(self, compaction: Compaction, replacers: list[Replacer]) -> Compaction:
        messages = []
        for message in compaction.replacement:
            if (of_original := self._replacers_of.get(message.id)) is None:
                new = replaced(message, replacers)
            else:  # It is a copy of a message, whose occurrences have been counted.
                new = replaced(message, [Replacer(each.replacement) for each in of_original])
            is_changed = new is not message or message.id in self._new_ids
            messages.append(self._renamed(new) if is_changed else message)
        if tuple(messages) == compaction.replacement:
            return compaction
        changed = Compaction(tuple(messages))
        self._result.changed_summaries.append((compaction, changed))
        return changed

    def _is_lost(self, row: Row) -> bool:
        """An encrypted summary may repeat the old text, so the messages must take its place."""
        compaction = self._result.load(row)
        assert isinstance(compaction, Compaction)
        is_encrypted = any(
            all(isinstance(part, Opaque) for part in message.parts)
            for message in compaction.replacement
        )
        notice = "An encrypted summary cannot be changed, so the full history is sent again."
        if is_encrypted and row.intact and notice not in self._result.notices:
            self._result.notices.append(notice)
        return is_encrypted
