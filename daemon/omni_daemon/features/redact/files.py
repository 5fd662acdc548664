"""Redacting the files beside the store: its backups, saved texts and the log."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import apsw

from omni_daemon.features.redact.secret import Secret
from omni_daemon.store.database import Db
from omni_daemon.workspace.last_copy.kept_folder import has_last_copies
from omni_protocol import limits, paths


def files_under(*roots: str | Path) -> Iterator[Path]:
    """Yields regular files only, and follows no link."""
    for root in roots:
        inner = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
        for path in (Path(root), *inner):
            if os.path.isfile(path) and not os.path.islink(path):
                yield path


def holds_whole(path: Path, secret: Secret) -> bool:
    """Whether a file of any size holds the whole secret. A missing or unreadable one does not."""
    forms, tail = [form.encode() for form in secret.forms], b""
    with suppress(OSError), open(path, "rb") as file:
        while chunk := file.read(limits.MIB):
            data = tail + chunk
            if secret.may_be_in(data) and any(form in data for form in forms):
                return True
            tail = data[-max(map(len, forms)) :]
    return False


def texts_holding(secret: Secret, *, erase: bool) -> int:
    """Counts omni's text files that hold the secret. Redacting keeps the rest of each."""
    count = 0
    logs = (paths.log_file(), f"{paths.log_file()}.1")
    # The last copy of a person's file, such as .env, is theirs to change.
    saved = (each for each in Path(paths.kept_folder()).glob("*") if not has_last_copies(each))
    for path in files_under(*saved, paths.backup_folder(), *logs):
        text = path.read_bytes().decode(errors="surrogateescape")
        if (clean := secret.redacted(text)) != text:
            count += 1
            if erase:
                path.write_bytes(clean.encode(errors="surrogateescape"))
    return count


def _backups(store: str) -> list[Path]:
    """Returns the store's backups from before upgrades, and any that a crash left unfinished."""
    return list(Path(store).parent.glob(f"*{Path(store).name}.format-*.backup*"))


def _opened(backup: Path) -> closing[Db]:
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    return closing(apsw.Connection(f"{backup.as_uri()}?immutable=1", flags=flags))


def backups_holding(store: str, secret: Secret, *, erase: bool) -> int:
    """Counts the backups that hold the secret. Their formats are old, so redacting deletes them."""
    found = [each for each in _backups(store) if holds_whole(each, secret) or _has(each, secret)]
    for backup in found if erase else ():
        backup.unlink()
    return len(found)


def _has(backup: Path, secret: Secret) -> bool:
    with suppress(apsw.Error), _opened(backup) as db:
        return is_in(db, secret)
    return False


def is_in(db: Db, secret: Secret, except_table: str = "") -> bool:
    """Whether any table holds the secret. A search of the file would miss one that spans pages."""
    query = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name != ?"
    for (table,) in db.execute(query, (except_table,)).fetchall():
        rows: Iterable[Any] = db.execute(f'SELECT * FROM "{table!s}"')
        for value in (value for row in rows for value in row if isinstance(value, str | bytes)):
            data = value.encode() if isinstance(value, str) else value
            if secret.may_be_in(data) and secret.is_in(data.decode(errors="replace")):
                return True
    return False


def delete_backups_of(store: str, session_id: str) -> None:
    for backup in _backups(store):
        with suppress(apsw.Error), _opened(backup) as db:
            if db.execute("SELECT 1 FROM sessions WHERE id = ?", (session_id,)).get:
                backup.unlink()
