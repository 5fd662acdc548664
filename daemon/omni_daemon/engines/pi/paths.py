"""Where pi keeps its settings and sessions."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from omni_daemon.engines.base import Environment
from omni_daemon.engines.common.folder_settings import load
from omni_daemon.engines.common.settings_files import at_or_above, inside
from omni_daemon.engines.common.timestamps import format_time
from omni_daemon.engines.pi.session_file import header_of

_OWN_FILES = ("*.json", "*.md", "extensions/*", "extensions/*/*", "prompts/*", "skills/*/*.md")


def expanded(env: Environment, path: str) -> str:
    is_in_home = path == "~" or path.startswith("~/")
    return (env.get("HOME") or str(Path.home())) + path[1:] if is_in_home else path


def home(env: Environment) -> Path:
    return Path(expanded(env, env.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"))


def settings_files(env: Environment, cwd: str) -> Iterator[str]:
    for folder in home(env), Path(cwd, ".pi"):
        yield from inside(folder, *_OWN_FILES)
    yield from at_or_above(cwd, "AGENTS.override.md", "AGENTS.md", "CLAUDE.md")
    yield from at_or_above(cwd, ".agents/skills/*/*.md")


def new_session_path(env: Environment, cwd: str, session_id: str) -> Path:
    folder = "--" + re.sub(r"[/\\:]", "-", os.path.realpath(cwd).removeprefix("/")) + "--"
    started = re.sub("[:.]", "-", format_time(time.time()))
    return home(env) / "sessions" / folder / f"{started}_{session_id}.jsonl"


def session_files(env: Environment, cwd: str | None) -> Iterator[Path]:
    found = set(home(env).glob("sessions/*/*.jsonl"))
    settings = load(home(env) / "settings.json") or {}
    moved = env.get("PI_CODING_AGENT_SESSION_DIR") or settings.get("sessionDir")
    if isinstance(moved, str) and (folder := Path(cwd or "", expanded(env, moved))).is_absolute():
        found.update(folder.glob("*.jsonl"))
    # A folder's name stands for several directories, so the header decides.
    return (path for path in found if cwd is None or _began_in(path, cwd))


def _began_in(path: Path, cwd: str) -> bool:
    header = header_of(path) if path.is_file() else None
    return header is not None and header.cwd in (cwd, os.path.realpath(cwd))
