import os
import shutil
import stat
import sys
import tempfile
from contextlib import ExitStack, suppress
from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, SettingsOptions
from omni_client.cli.parameters import Argument, Option
from omni_client.render import imports
from omni_client.sdk.connection import connect
from omni_protocol.requests.import_ import Import
from omni_protocol.requests.ls import GetSession
from omni_protocol.settings import Settings

GROUP = commands.EXCHANGE


def run(
    files: Annotated[
        list[str] | None,
        Argument("[FILE]...", "A file, - for standard input, or an engine's own session id."),
    ] = None,
    *,
    last: Annotated[
        bool, Option("--last", "The newest session that any engine has for this directory.")
    ] = False,
    every: Annotated[bool, Option("--all", "Every session in the engines' folders.")] = False,
    again: Annotated[
        bool, Option("--again", "Make a new session even if it was imported or removed before.")
    ] = False,
    settings: SettingsOptions,
    as_json: Json = False,
) -> int:
    """Bring in the engines' own conversations, message files or exports.

    The files are only read. Importing again adds only what is new.

    Examples:
      omni import --all
      omni import --last
      omni import conversation.json -e codex
    """
    daemon, asked = connect(), settings.one()
    with ExitStack() as stack:
        named = tuple(_readable(name, stack) for name in files or ())
        progress = stack.enter_context(imports.progress())
        report = daemon.call(
            Import(files=named, last=last, all=every, again=again, settings=asked), progress
        )
    if as_json:
        terminal.print_json(report.files)
    for file in report.files:
        if not every or file.outcome in ("new", "updated", "forked", "failed"):
            imports.show_file(file, with_id=not as_json, briefly=every)
            if asked != Settings() and file.session and file.outcome != "new":
                terminal.notice(f"It keeps its settings. `omni set {file.session}` changes them.")
    if report.weight:
        imports.show_next_steps(
            daemon.call(GetSession(session=report.files[0].session)), report.weight, report.can_open
        )
    elif every:
        imports.show_totals(report.files)
    return int(not every and any(file.problem for file in report.files))


def _readable(name: str, stack: ExitStack) -> str:
    """Returns a path at which the daemon can read the same data. A pipe is copied to a file."""
    is_private = name == "-" or name.startswith(("/dev/stdin", "/dev/fd/", "/proc/self/"))
    with suppress(OSError):
        is_private = is_private or stat.S_ISFIFO(os.stat(name).st_mode)
    if not is_private:
        return name
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="omni-"))
    source = sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))  # noqa: SIM115
    with open(os.path.join(folder, "piped input"), "wb") as copy:
        shutil.copyfileobj(source, copy)
    return copy.name
