"""Finding Codex's session files, which it calls rollouts."""

import glob
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec import Struct

from omni_daemon.engines.base import Environment
from omni_daemon.engines.codex.compaction import zstd
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.common.folder_settings import load, lookup
from omni_daemon.engines.common.settings_files import at_or_above, first_with, inside
from omni_protocol import limits
from omni_protocol.decoding import decode_json

ORIGINATOR = "omni"
_FOLDERS = ("sessions", "archived_sessions")
_HEADER_BYTES = 4 * limits.MIB


class Base(Struct):
    thread_id: str
    end_ordinal_exclusive: int


class Header(Struct, kw_only=True):
    id: str
    timestamp: str
    cwd: str | None = None
    originator: str | None = None
    source: Any = None
    parent_thread_id: str | None = None
    forked_from_id: str | None = None
    history_base: Base | None = None
    """The history begins in another file."""


def codex_home(env: Environment) -> Path:
    return Path(env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex"))


def own_setting(env: Environment, *keys: str) -> Any:
    """Returns what the user's config.toml says, or else the administrator's.

    No Codex is started.
    """
    paths = (codex_home(env) / "config.toml", Path("/etc/codex/config.toml"))
    values = (lookup(load(path), *keys) for path in paths)
    return next((value for value in values if value is not None), None)


def private_rollout(scratch: Path, root: str, thread: str) -> Path:
    """Makes a place for the rollout of a thread or of its sub-agent. Codex checks the name."""
    (scratch / root).mkdir(exist_ok=True)
    return scratch / root / time.strftime(f"rollout-%Y-%m-%dT%H-%M-%S-{thread}.jsonl")


def settings_files(env: Environment, cwd: str) -> Iterator[str]:
    both = ("*.toml", "hooks.json", "agents/*", "rules/*", "skills/*/SKILL.md")
    instructions = ("AGENTS.md", "AGENTS.override.md")
    yield from inside("/etc/codex", *both)
    yield from inside(codex_home(env), *both, *instructions, "auth.json", ".env")
    yield from inside(env.get("HOME") or Path.home(), ".agents/skills/*/SKILL.md")
    yield from at_or_above(cwd, *(f".codex/{pattern}" for pattern in both))
    yield from at_or_above(cwd, *instructions, ".agents/skills/*/SKILL.md", ".git/config")


def may_use_keyring(env: Environment) -> bool:
    """A login that is kept there changes no file."""
    configs = [*codex_home(env).glob("*.toml"), *Path("/etc/codex").glob("*.toml")]
    return first_with(b"cli_auth_credentials_store", configs) is not None


def open_rollout(path: Path) -> IO[bytes] | zstd.ZstdFile:
    return zstd.open(path) if path.suffix == ".zst" else path.open("rb")


def read_header(path: Path) -> Header | None:
    try:
        with open_rollout(path) as file:
            lines = iter(lambda: file.readline(_HEADER_BYTES), b"")
            first = decode_json(next((line for line in lines if line.strip()), b""), Json)
        if first.get("type") == "session_meta":
            return msgspec.convert(first.get("payload"), Header)
        if first.keys() <= {"id", "timestamp", "instructions", "git"}:
            return msgspec.convert(first, Header)
    except (ValueError, EOFError, zstd.ZstdError):
        pass
    return None


def _rollouts(home: Path, name: str = "") -> Iterator[Path]:
    for folder in _FOLDERS:
        for ending in (".jsonl", ".jsonl.zst"):
            yield from (home / folder).rglob(f"rollout-*{name}{ending}")


@lru_cache(maxsize=5000)
def _listed_header(path: Path, changed: int) -> Header | None:
    """With `auto_import`, every `ls` lists the files, and a header holds a whole system prompt."""
    return read_header(path)


def session_files(env: Environment, cwd: str | None) -> Iterator[Path]:
    # A revert goes on in a file with a later name. The old one keeps the turns that were dropped.
    latest: dict[str, Path] = {}
    for path in sorted(_rollouts(codex_home(env)), key=lambda path: path.name):
        try:
            header = _listed_header(path, path.stat().st_ctime_ns)
        except OSError:
            continue
        by_a_subagent = header and isinstance(header.source, dict) and "subagent" in header.source
        is_running_in_omni = path.is_symlink() and header and header.originator == ORIGINATOR
        if header and not (by_a_subagent or is_running_in_omni) and cwd in (None, header.cwd):
            latest[header.id] = path
    return iter(latest.values())


def _home_of(path: Path) -> Path | None:
    return next((folder.parent for folder in path.parents if folder.name in _FOLDERS), None)


def rollouts_beside(path: Path, name: str = "") -> Iterator[Path]:
    """Returns the rollouts whose names end so, in the home that holds `path`, if one does."""
    return _rollouts(home, name) if (home := _home_of(path)) else iter(())


def continuation(path: Path, thread: str) -> Path:
    """Returns the file in which a thread went on after its last revert."""
    later = rollouts_beside(path, f"{glob.escape(Path(thread).name)}_*")
    return max(later, key=lambda each: each.name, default=path)


def remove_thread(path: Path, thread: str) -> None:
    """Removes a thread's files, unless the history of a fork begins in one of them."""
    home = _home_of(path) or path.parent
    own = list(_rollouts(home, f"{thread}*"))
    later = (each for each in _rollouts(home) if own and each.name > path.name and each not in own)
    bases = (header.history_base for header in map(read_header, later) if header)
    if not any(base and base.thread_id in each.name for base in bases for each in own):
        for each in own:
            each.unlink(missing_ok=True)


def base_file(path: Path, base: Base) -> Path | None:
    ending = glob.escape(Path(base.thread_id).name)
    beside = path.parent.glob(f"rollout-*{ending}.jsonl")
    home = _home_of(path)
    return next(chain(beside, _rollouts(home, ending) if home else ()), None)


@lru_cache(maxsize=1)
def _titles(index: Path, changed: int) -> dict[str, str]:
    titles = {}
    for line in index.read_bytes().splitlines():
        with suppress(ValueError):
            named = decode_json(line, _Named)
            titles[named.id] = named.thread_name
    return titles


class _Named(Struct):
    id: str
    thread_name: str


def title_of(path: Path, thread: str) -> str | None:
    if (home := _home_of(path)) and (index := home / "session_index.jsonl").is_file():
        return _titles(index, index.stat().st_mtime_ns).get(thread)
    return None
