"""Finding the files that an import should read. All of this blocks."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from omni_daemon.engines import registry
from omni_daemon.engines.base import Environment
from omni_daemon.engines.scratch import all_scratches
from omni_daemon.store import imports, loans
from omni_daemon.store.database import Db
from omni_daemon.system.manifests import titles
from omni_protocol.errors import OmniError

_SESSION_ID = re.compile(r"[0-9a-f]{8}[0-9a-f-]*|ses_\w+")


class Source(Struct):
    """A file to import."""

    path: Path
    kind: str | None
    """The kind of engine in whose folder the file was found, if any."""
    stamp: str
    """This changes whenever the file does."""
    modified: float

    @property
    def name(self) -> str:
        return bytes(self.path).decode(errors="replace")


def _source(path: Path, kind: str | None) -> Source:
    if path.parent.is_file():
        return _in_database(path)
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        hint = "Name the files themselves, or let `omni import --all` find them."
        raise OmniError("usage", f"{path} is not a regular file.", hint)
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return Source(Path(os.path.realpath(path)), kind, stamp, status.st_mtime)


def _in_database(path: Path) -> Source:
    """An engine that has no file for each session names one as `DATABASE/ID`."""
    for adapter in registry.all_adapters():
        if (changed := adapter.last_change(path)) is not None:
            return Source(Path(os.path.realpath(path)), adapter.kind, str(changed), changed)
    raise OmniError("not_found", f"{path.parent} has no session {path.name}.", "Check the id.")


def engines_files(env: Environment, cwd: str | None = None) -> list[Source]:
    """Returns the engines' own session files, newest first."""
    adapters = registry.all_adapters()
    return existing((path, each.kind) for each in adapters for path in each.session_files(env, cwd))


def existing(files: Iterable[tuple[Path, str]]) -> list[Source]:
    """Takes each file with its kind of engine, and returns those that exist, newest first."""
    found = []
    for path, kind in files:
        with suppress(OSError, OmniError):  # Engines delete old files as they run.
            found.append(_source(path, kind))
    return sorted(found, key=lambda source: -source.modified)


def named(word: str, cwd: str | None, env: Environment) -> Source:
    """Finds a file by its path, or by an engine's session id or the first eight digits of one."""
    path = Path(os.path.join(cwd or "", word))
    if not path.is_absolute():
        raise OmniError("usage", f"{word} is a relative path.", "Give an absolute one.")
    if path.exists() or path.parent.is_file():
        return _source(path, None)
    if not _SESSION_ID.fullmatch(word):
        raise OmniError("not_found", f"There is no file {word}.", "Check the path.")
    # Gemini CLI names a file by the start of its id.
    found = [s for s in engines_files(env) if word in s.path.name or s.path.stem[-8:] == word[:8]]
    if not found:
        message = f"No file and no session of {titles('or')} is named {word}."
        raise OmniError("not_found", message, "`omni import --all` brings in all that there are.")
    if len({source.path.stem[-8:] for source in found}) > 1:
        message = f"{word} could be any of {', '.join(s.path.name for s in found[:5])}."
        raise OmniError("usage", message, "Give more of the id.")
    return found[0]


def unread(db: Db, scratch_root: Path, sources: Iterable[Source]) -> list[Source]:
    """Returns the user's files that no import has tried as they are now."""
    changed = [each for each in sources if not imports.was_tried(db, each.path, each.stamp)]
    own = _own_places(db, scratch_root) if changed else []
    return [each for each in changed if not any(map(each.path.is_relative_to, own))]


def is_omnis_own(db: Db, scratch_root: Path, path: Path) -> bool:
    """Whether omni made the file itself, for a running engine or for `omni open`."""
    return any(map(path.is_relative_to, _own_places(db, scratch_root)))


def _own_places(db: Db, scratch_root: Path) -> list[str]:
    own = [scratch_root]
    own += (each for scratch in all_scratches(scratch_root) for each in scratch.owned())
    own += (Path(loan.file) for loan in loans.all_loans(db))
    return [*map(os.path.realpath, own)]
