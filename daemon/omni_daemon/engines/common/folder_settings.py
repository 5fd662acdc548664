"""Reads settings that a stranger may have written, and says what they would do."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from omni_daemon.engines.base import Supplied
from omni_daemon.engines.common.settings_files import read_regular

Table = dict[str, Any]

UNREADABLE = "a file that omni cannot read"

_SERVER_TABLES = ("mcpServers", "mcp_servers", "mcp")
_ADDRESSES = ("url", "httpUrl")
_SECRET = re.compile(r"(?i)key|token|secret|password|authorization|headers|proxy")
_LONGEST_SHOWN = 1000
_MOST_FILES = 200
# An unfinished string or comment runs to the end, so that no input is scanned twice.
_STRING = r'("(?:[^"\\]|\\.?)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])", re.DOTALL)


def load(path: Path) -> Table | None:
    """Reads TOML, or JSON with comments. A missing file gives {}, and an unreadable one None."""
    if not os.path.exists(path):
        return {}
    data = read_regular(path)
    return None if data is None else _parse(data, path.suffix == ".toml")


def parse_json(text: str) -> Table | None:
    """Reads settings in JSON with comments. An empty text gives {}, and an unreadable one None."""
    return _parse(text.encode(errors="surrogateescape"), is_toml=False)


@lru_cache(maxsize=32)
def _parse(data: bytes, is_toml: bool) -> Table | None:
    try:
        text = data.decode("utf-8-sig")
        if is_toml:
            return tomllib.loads(text)
        table = json.loads(_TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1 ", text)).strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return table if isinstance(table, dict) else None


def lookup(table: object, *keys: str) -> Any:
    """Returns a nested value, or None where the settings have another shape."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def in_settings(path: Path, harmless: Collection[str] = ()) -> list[Supplied]:
    """Every setting counts unless its dotted name, or that of a table above it, is harmless."""
    table = load(path)
    try:
        found = [UNREADABLE] if table is None else list(_describe(table, (), harmless))
    except RecursionError:
        found = [UNREADABLE]
    return [Supplied(str(path), _shortened(what)) for what in found]


def _describe(value: object, keys: tuple[str, ...], harmless: Collection[str]) -> Iterator[str]:
    if ".".join(keys) in harmless:
        return
    match keys, value:
        case ("hooks", event), list(groups):
            for _, _, handler in hook_handlers(groups):
                yield f"{event} hook: {lookup(handler, 'command') or json_text(handler)}"
        case (table, name), dict(server) if table in _SERVER_TABLES and (start := _start(server)):
            yield f"MCP server {name}: {start}"
            rest = {key: server[key] for key in server if key not in ("command", "args", "type")}
            for key, inner in rest.items():
                if inner != start:
                    yield from _describe(inner, (*keys, key), harmless)
        case _, dict(table):
            for key, inner in table.items():
                yield from _describe(inner, (*keys, key), harmless)
        case _:
            yield setting(".".join(keys), json_text(value))


def hook_handlers(groups: object) -> Iterator[tuple[str, str | None, object]]:
    """Yields the position (such as "0:1"), matcher and settings of each hook of an event."""
    for outer, group in enumerate(groups if isinstance(groups, list) else ()):
        handlers, matcher = lookup(group, "hooks"), lookup(group, "matcher")
        for inner, handler in enumerate(handlers if isinstance(handlers, list) else [group]):
            yield f"{outer}:{inner}", matcher if isinstance(matcher, str) else None, handler


def _start(server: Table) -> str | None:
    """Returns the command line or the address of an MCP server."""
    if "command" not in server:
        return next((str(server[key]) for key in _ADDRESSES if key in server), None)
    parts = (server["command"], server.get("args", []))
    words = (word for part in parts for word in (part if isinstance(part, list) else [part]))
    return shlex.join(map(str, words))


def json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def setting(name: str, value: str) -> str:
    """A refusal may be logged, so it leaves out a value that may be a secret."""
    return f"sets {name}" if _SECRET.search(name) else _shortened(f"sets {name} = {value}")


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST_SHOWN:
        return text
    return f"{text[:_LONGEST_SHOWN]}… and more, which you should read first"


def in_folder(folder: Path, what: str, counts: Callable[[Path], bool] = bool) -> Iterator[Supplied]:
    """Lists the files below a folder. No link is followed, so a link to a folder always counts."""
    entries = list(islice(_entries(folder), _MOST_FILES + 1))
    for entry in entries[:_MOST_FILES]:
        path = Path(entry.path)
        is_folder = os.path.isdir(path)
        if entry.is_symlink() if is_folder else counts(path):
            yield Supplied(entry.path, what)
    if len(entries) > _MOST_FILES:
        yield Supplied(str(folder), "more files than omni looks at")


def _entries(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(islice(listing, _MOST_FILES + 1), key=lambda entry: entry.name)
    except OSError:
        return
    for entry in entries:
        yield entry
        if entry.is_dir(follow_symlinks=False):
            yield from _entries(entry.path)


def up_to_root(cwd: str, markers: Collection[str] = (".git",)) -> list[Path] | None:
    """Returns the folders from `cwd` up to the first that holds a marker, or None if none does."""
    start, folders = Path(os.path.realpath(cwd)), []
    for folder in (start, *start.parents):
        folders.append(folder)
        if any(os.path.exists(folder / marker) for marker in markers):
            return folders
    return None
