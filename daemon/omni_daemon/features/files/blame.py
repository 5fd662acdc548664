"""`omni blame`: finding the prompt behind each line of a file."""

import os
import stat
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.features.caller import Caller
from omni_daemon.features.files.prompts import Prompts
from omni_daemon.features.files.restore import checkout_of, git_env
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import file_effects
from omni_daemon.store.database import Db
from omni_daemon.store.file_effects import Authored, FileEffect
from omni_daemon.workspace.blame import EXPIRED, Author, Step, split_lines
from omni_daemon.workspace.capture import taken_at
from omni_daemon.workspace.checkout import Checkout, find_checkout, is_ignored
from omni_daemon.workspace.threads import in_thread
from omni_protocol.errors import OmniError
from omni_protocol.limits import MIB, UNTRACKED_FILE_BYTES
from omni_protocol.requests.blame import Blame, BlamedLine

# Git too looks only this far for a sign that a file is binary.
_SAMPLE_BYTES = 8000


class _Entry(Struct, kw_only=True):
    step: Step
    source: Authored
    number: int
    """The step's place among those of its turn."""
    time: int


@operation
async def blame(daemon: Daemon, caller: Caller, request: Blame) -> list[BlamedLine]:
    if "\0" in request.file or not (caller.cwd or os.path.isabs(request.file)):
        raise OmniError("usage", "That is no path of a file.", "Give an absolute path.")
    file = Path(os.path.realpath(os.path.join(caller.cwd or "", request.file)))
    env, workspaces = git_env(daemon, caller, None), daemon.snapshots.workspaces
    await in_thread(_require_file, file, request.file)
    checkout = checkout_of(str(file.parent), env)
    if await in_thread(is_ignored, checkout, file):
        message = f"{request.file} is ignored, so it is in no snapshot."
        raise OmniError("not_found", message, "omni follows only the files that git could track.")
    # A session may have worked in a repository that holds this one, as a submodule's parent does.
    entries: list[_Entry] = []
    for around in _outwards(checkout):
        name = workspaces.archive_name(around)
        if entries := await daemon.database.read(partial(_entries, archive=name)):
            checkout = around
            break
    content = await in_thread(file.read_bytes)
    lines = _lines_of(content, request)
    path = bytes(file.relative_to(checkout.root))
    authors = await workspaces.authors(checkout, [each.step for each in entries], path, content)

    def describe(db: Db) -> list[BlamedLine]:
        prompts = Prompts(db)

        @cache
        def about(author: Author) -> BlamedLine:
            if author is None or author == EXPIRED:
                return BlamedLine(
                    line=0, text="", origin="no agent" if author is None else "expired"
                )
            return prompts.behind(entries[author].source, entries[author].number)

        return [replace(about(authors[n - 1]), line=n, text=text) for n, text in lines.items()]

    return await daemon.database.read(describe)


def _require_file(file: Path, name: str) -> None:
    if not os.path.exists(file):
        raise OmniError("not_found", f"There is no file {name}.", "Check the path.")
    if not stat.S_ISREG((status := file.stat()).st_mode):
        raise OmniError("usage", f"{name} is not a regular file.", "Name one file of text.")
    if status.st_size > UNTRACKED_FILE_BYTES:
        message = f"{name} is over {UNTRACKED_FILE_BYTES // MIB} MiB, which is too large to trace."
        raise OmniError("too_large", message, "`omni show` names the files that each turn changed.")


def _lines_of(content: bytes, request: Blame) -> dict[int, str]:
    """Returns the lines that were asked for, by number."""
    if b"\0" in content[:_SAMPLE_BYTES]:
        hint = "`omni show` names the files that each turn changed."
        raise OmniError("usage", f"{request.file} is binary, so it has no lines.", hint)
    lines, first = split_lines(content), request.first
    if request.last is not None and request.last < first:
        raise OmniError("usage", f"{first}-{request.last} runs backwards.", "Swap its ends.")
    if first > len(lines) and (first, request.last) != (1, None):
        held = f"its last is {len(lines)}" if lines else "it is empty"
        raise OmniError("not_found", f"{request.file} has no line {first}: {held}.")
    chosen = enumerate(lines[first - 1 : request.last], first)
    return {number: line.decode(errors="replace") for number, line in chosen}


def _outwards(checkout: Checkout) -> Iterator[Checkout]:
    around: Checkout | None = checkout
    while around:
        yield around
        around = find_checkout(os.path.dirname(around.root), checkout.git.env)


def _entries(db: Db, archive: str) -> list[_Entry]:
    """Returns the steps of all sessions in one repository, in the order in which they happened."""
    entries: list[_Entry] = []
    time = 0
    for source in file_effects.mentioning(db, archive):
        effect = source.effect
        for number, (old, new) in enumerate(_steps_of(effect)):
            # An undo, redo or apply has no time of its own, and follows all that began before it.
            at = taken_at(own) if effect.start and (own := new or old) else time
            turn = effect.id if effect.start else None
            step = Step(old=old, new=new, root=effect.root, session=source.session, turn=turn)
            entries.append(_Entry(step=step, source=source, number=number, time=at))
            time = max(time, at)
    return sorted(entries, key=lambda entry: entry.time)


def _steps_of(effect: FileEffect) -> Iterator[tuple[str | None, str | None]]:
    if effect.is_typed:
        return
    if not effect.start:
        yield from effect.steps or ()
        return
    yield from ((step.old, step.new) for step in effect.call_steps)
    if effect.steps is None:
        yield effect.last or effect.start, None
