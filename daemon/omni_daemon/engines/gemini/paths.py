"""Where Gemini CLI keeps its sessions, and how omni writes and follows one there."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from omni_daemon.engines.base import Environment
from omni_daemon.engines.common.settings_files import at_or_above, inside
from omni_daemon.engines.gemini.records import Line
from omni_daemon.engines.gemini.session_file import Recording
from omni_daemon.history.conversation import Conversation
from omni_daemon.system.atomic_write import write_atomically
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError
from omni_protocol.lines import LineBuffer

_MARKER = ".project_root"
_OWN_PREFIX = "session-omni-"
_PEEK_BYTES = 4096
_SIGNATURE = re.compile(rb'"projectHash"\s*:')


class _Registry(Struct):
    projects: dict[str, str]


def home(env: Environment) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or env.get("HOME") or Path.home(), ".gemini")


def settings_files(env: Environment, cwd: str) -> Iterator[str]:
    both = ("settings.json", "GEMINI.md", ".env", "agents/*", "policies/*", "skills/*/SKILL.md")
    login = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json")
    yield from inside("/etc/gemini-cli", "*", "policies/*")
    yield from inside(home(env), *both, *login, "trustedFolders.json", "extensions/*")
    yield from at_or_above(cwd, *(f".gemini/{pattern}" for pattern in both))
    yield from at_or_above(cwd, "GEMINI.md", ".env", ".agents/skills/*/SKILL.md")


def new_session_id() -> str:
    # Gemini's clean-up deletes all files that end in the same eight letters as an empty one, and
    # loading a session makes an empty twin for a moment. The hyphen exempts this id from that.
    return "o-" + os.urandom(12).hex()


def _owner(folder: Path) -> str | None:
    try:
        return os.fsdecode((folder / _MARKER).read_bytes()).strip()
    except OSError:
        return None


def _known_folder(env: Environment, cwd: str) -> Path | None:
    root = home(env)
    with suppress(OSError, ValueError, KeyError):
        slug = decode_json((root / "projects.json").read_bytes(), _Registry).projects[cwd]
        if _owner(root / "tmp" / slug) in (cwd, None):
            return root / "tmp" / slug
    return next((each for each in sorted(root.glob("tmp/*")) if _owner(each) == cwd), None)


def project_folder(env: Environment, cwd: str) -> Path:
    """Returns a directory's session folder.

    If Gemini has none yet, makes one that it will adopt.
    """
    cwd = os.path.realpath(cwd)
    if folder := _known_folder(env, cwd):
        return folder
    folder = home(env) / "tmp" / f"project-{sha256(os.fsencode(cwd)).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).write_bytes(os.fsencode(cwd))
    return folder


def session_path(folder: Path, session_id: str) -> Path:
    return folder / "chats" / f"{_OWN_PREFIX}{session_id[8:]}-{session_id[:8]}.jsonl"


def handover_path(folder: Path, session_id: str) -> Path:
    """Unlike a running engine's file, this one may stay, so `session_files` lists it."""
    path = session_path(folder, session_id)
    return path.with_name(path.name.replace(_OWN_PREFIX, "session-"))


def session_id_of(path: Path) -> str:
    """Reverses `session_path` and `handover_path`."""
    *_, end, kind, start = path.stem.split("-")
    start = f"{kind}-{start}"
    return start + end


def remove_empty_session(env: Environment, cwd: str, session_id: str) -> None:
    """Takes the id of a session that Gemini has just made and that nobody will use."""
    for path in project_folder(env, cwd).glob(f"chats/session-*-{session_id[:8]}.jsonl"):
        path.unlink(missing_ok=True)


def subagent_records(folder: Path, session_id: str) -> Path:
    return folder / "chats" / session_id


def records(folder: Path, session_id: str) -> list[Path]:
    """Returns where a session's conversation may be written."""
    path = session_path(folder, session_id)
    log = folder / "logs" / f"session-{session_id}.jsonl"
    return [path, _draft(path), subagent_records(folder, session_id), log]


def outputs(folder: Path, session_id: str) -> list[Path]:
    """Returns the folders for a session's long results and plans, which its history may name."""
    return [folder / "tool-outputs" / f"session-{session_id}", folder / session_id]


def traces(folder: Path, session_id: str) -> list[Path]:
    """Returns all that may be written under a session's id."""
    return records(folder, session_id) + outputs(folder, session_id)


def job_log(env: Environment, pid: int) -> Path:
    return home(env) / "tmp" / "background-processes" / f"background-{pid}.log"


def set_aside_outputs(folder: Path, since: float) -> list[Path]:
    """Returns the tool results that a compression saved, which it does under no session's id."""
    return [path for path in folder.glob("tool-outputs/*.txt") if path.stat().st_mtime >= since]


def _draft(path: Path) -> Path:
    return path.with_suffix(".draft")


def write(path: Path, data: bytes) -> None:
    # Another CLI that starts now would delete a file which is half written.
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data, draft=_draft(path))


def session_files(env: Environment, cwd: str | None) -> Iterator[Path]:
    root = home(env) / "tmp"
    if cwd is None:
        folders = sorted(root.glob("*"))
    else:
        cwd = os.path.realpath(cwd)
        # Older versions named the folder by a digest.
        by_digest = root / sha256(os.fsencode(cwd)).hexdigest()
        folders = [each for each in (_known_folder(env, cwd), by_digest) if each]
    for folder in folders:
        for path in sorted(folder.glob("chats/session-*")):
            # Resuming a .json file copies it to a .jsonl file.
            latest = path.suffix == ".jsonl" or (
                path.suffix == ".json" and not path.with_suffix(".jsonl").exists()
            )
            if latest and not path.name.startswith(_OWN_PREFIX):
                yield path


def read(path: Path) -> Conversation | None:
    recording = Recording()
    with open(path, "rb") as file:
        if not _looks_like_a_session(file):
            return None
        file.seek(0)
        recording.feed(next((line for line in file if line.strip()), b""))
        if recording.session_id:
            for line in file:
                recording.feed(line)
        else:
            file.seek(0)
            recording = Recording()
            try:
                recording.apply(decode_json(file.read(), Line))
            except ValueError as error:
                message = f"{path} is a damaged Gemini session: {error}"
                raise OmniError("usage", message, "Repair it, or use another copy.") from None
    if not recording.session_id:
        return None
    conversation = recording.conversation()
    conversation.cwd = _owner(path.parent.parent) or conversation.cwd
    return conversation


def _looks_like_a_session(file: BinaryIO) -> bool:
    if _SIGNATURE.search(head := file.read(_PEEK_BYTES)):
        return True
    # A formatter that sorts keys moves the header's fields behind the messages.
    file.seek(max(0, file.seek(0, os.SEEK_END) - _PEEK_BYTES))
    return b'"lastUpdated"' in head and bool(_SIGNATURE.search(file.read()))


class Follower:
    """Gives the lines of a file as they are added."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = open(path, "rb")  # noqa: SIM115 (see `close`)
        self._lines = LineBuffer()

    def new_lines(self) -> list[bytes]:
        self._lines.feed(self._file.read())
        # If the user's limit on sessions has had it deleted, Gemini goes on in a new file.
        if os.fstat(self._file.fileno()).st_nlink == 0 and self._path.exists():
            self._file.close()
            self._file = open(self._path, "rb")  # noqa: SIM115
            self._lines.feed(self._file.read())
        return list(iter(self._lines.next_line, None))

    def close(self) -> None:
        self._file.close()
