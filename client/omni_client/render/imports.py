"""What `import` says: the ids on standard output, all else on standard error."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from omni_client import terminal
from omni_client.render.words import counted
from omni_client.terminal import err, out
from omni_protocol.events import Activity, Event
from omni_protocol.requests.import_ import Imported, Weight
from omni_protocol.views import Session, listed

_TRIM_OVER = 2000
_SECONDS_BETWEEN_LINES = 5
_ERASE_LINE = "\r\x1b[K"
_OUTCOMES = {
    "new": "new",
    "updated": "with new messages",
    "forked": "with new messages in a fork",
    "unchanged": "unchanged",
    "removed": "removed earlier",
    "own": "omni's own",
    "empty": "with no conversation",
    "failed": "failed",
}


@contextmanager
def progress() -> Iterator[Callable[[Event], None]]:
    """Shows progress on one line that is rewritten or, without a terminal, now and then."""
    next_line = 0.0

    def show(event: Event) -> None:
        nonlocal next_line
        if isinstance(event, Activity) and err.has_colour:
            err.write(_ERASE_LINE + err.text(event.text, "dim"))
        elif isinstance(event, Activity) and time.monotonic() >= next_line:
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            err.line(event.text)

    try:
        yield show
    finally:
        err.write(_ERASE_LINE if err.has_colour else "")


def show_file(file: Imported, with_id: bool, briefly: bool) -> None:
    if file.problem:
        terminal.report(file.problem)
    if file.session and with_id:
        out.line(file.session)
    if briefly or not file.session:
        return
    if file.outcome == "new":
        err.line(f"Imported {counted(file.added, 'message')} from {file.file}.")
    elif file.outcome in ("updated", "forked"):
        err.line(f"Added {counted(file.added, 'new message')} from {file.file}.")
    else:
        err.line(f"Nothing is new in {file.file}.")
    _show_skipped(file.skipped)
    terminal.notice(*file.notices)


def show_totals(files: list[Imported]) -> None:
    if not files:
        err.line("Found no sessions in the engines' own folders.")
        return
    concerned: dict[str, list[str]] = {}
    for file in files:
        for notice in file.notices:
            concerned.setdefault(notice, []).append(file.session or file.file)
    terminal.notice(*(f"{listed(ids, 3)}: {notice}" for notice, ids in concerned.items()))
    counts = Counter[str](file.outcome for file in files)
    fates = ", ".join(f"{counts[key]:,} {words}" for key, words in _OUTCOMES.items() if counts[key])
    added = counted(sum(file.added for file in files), "message")
    err.line(f"Found {counted(len(files), 'session file')}: {fates}. Added {added}.")
    _show_skipped(sum((Counter(file.skipped) for file in files), Counter[str]()))
    err.line("`omni ls` lists the sessions, and `omni search TEXT` looks through them.", "dim")


def _show_skipped(skipped: Mapping[str, int]) -> None:
    if skipped:
        reasons = ", ".join(f"{why} ({n:,})" for why, n in Counter(skipped).most_common())
        terminal.notice(f"Skipped: {reasons}.")


def show_next_steps(session: Session, weight: Weight, can_open: bool) -> None:
    about = f"{session.title or 'untitled'} ({session.engine}, ~{weight.tokens:,} tokens)"
    err.line(f"The current session is {session.id}: {about}.")
    steps = {}
    if not os.path.isdir(session.cwd):
        steps[f"omni set {session.id} -C DIR"] = f"move it first, as {session.cwd} is gone"
    elif not os.path.samefile(session.cwd, "."):
        err.line(f"It works in {session.cwd}.")
    is_heavy = weight.heaviest_output > _TRIM_OVER
    largest = f" (the largest has ~{weight.heaviest_output:,} tokens)" if is_heavy else ""
    steps[f"omni edit-history --trim-over {_TRIM_OVER}"] = f"trim any large tool outputs{largest}"
    steps["omni edit-history --slim"] = "mask old tool outputs, to save tokens"
    steps["omni edit-history"] = "drop or edit messages; `trim` removes a bad image"
    if can_open:
        steps["omni open"] = f"go on in {session.engine}'s own interface"
    steps["omni send TEXT"] = "go on here"
    width = max(map(len, steps))
    for command, purpose in steps.items():
        err.write(f"  {err.text(command.ljust(width), 'cyan')}  {err.text(purpose, 'dim')}\n")
