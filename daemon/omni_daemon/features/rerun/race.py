"""Races: one rerun or send, carried out in several sessions that each have a worktree.

`omni rerun` and `omni send` ask for one with `-n` or a second `-e`. `omni send --worktree` is a
race with a single attempt.
"""

from operator import attrgetter

import trio

from omni_daemon.features.caller import Caller
from omni_daemon.features.files.restore import git_env
from omni_daemon.features.lookup import find_session, find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.features.rerun.attempts import Attempts, earlier_answers, later_steps, start
from omni_daemon.features.rerun.fork import find_anchor
from omni_daemon.features.rerun.fork_files import Files, files_for_race
from omni_daemon.features.sessions.settings import resolve_settings
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import attempts as stored_attempts
from omni_daemon.store import sessions
from omni_daemon.store.attempts import StoredAttempt
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_daemon.workspace.checkout import find_checkout
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.requests.race import GetRace, InterruptAll, Race, Standing
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Accepted, Send
from omni_protocol.views import Session

# Linux takes no single argument that is much longer.
_CHECK_BYTES = 100_000


@operation
async def race(daemon: Daemon, caller: Caller, request: Race) -> list[Accepted]:
    key = _checked_task(daemon, request).key
    if earlier := earlier_answers(daemon.database.reader, key, len(request.attempts)):
        return earlier
    return await start(daemon, caller, plan_race(daemon, caller, request))


def plan_race(daemon: Daemon, caller: Caller, request: Race) -> Attempts:
    task = _checked_task(daemon, request)
    files, anchor = files_for_race(task), None
    if isinstance(task, Rerun):
        anchor = find_anchor(daemon, caller, task.session, task.message, task.revision)
    source = anchor.source if anchor else None
    settings = [resolve_settings(daemon, caller, asked, source) for asked in request.attempts]
    attempts = Attempts(
        task=task,
        anchor=anchor,
        settings=settings,
        files=files,
        later=later_steps(daemon, task, anchor),
        record=StoredAttempt(check=request.check, started_in=caller.cwd),
    )
    if any(resolved.session.cwd != attempts.cwd for resolved in settings):
        raise OmniError("usage", "The attempts must start from one directory.")
    if not find_checkout(attempts.cwd, git_env(daemon, caller, attempts.source_id)):
        _require_can_share(attempts)
        attempts.files = Files.SHARED_ANYWAY
    return attempts


def _checked_task(daemon: Daemon, request: Race) -> Rerun | Send:
    task, most = request.rerun or request.send, daemon.config.get().max_engines
    if task is None or (request.rerun and request.send):
        raise OmniError("usage", "A race takes either a rerun or a send.")
    if not 1 <= len(request.attempts) <= most:
        limit = "`max_engines` in config.toml sets that limit."
        raise OmniError("usage", f"There can be from 1 to {most} attempts.", limit)
    if isinstance(task, Send) and (task.session or task.newest or not task.new):
        fork = Suggestion("rerun", "SESSION", ("-1", "TEXT"))
        hint = Hint("Add --new, or fork a session with ", fork, ".")
        raise OmniError("usage", "Worktrees and several attempts are for new sessions.", hint)
    if request.check is not None:
        _require_runnable(request.check)
    return task


def _require_runnable(check: str) -> None:
    if not check.strip() or "\0" in check or len(check.encode()) > _CHECK_BYTES:
        advice = 'Give a command that exits with 0 for a good attempt: --check "make test".'
        raise OmniError("usage", "The check is not a command that a shell can run.", advice)


def _require_can_share(attempts: Attempts) -> None:
    """Outside a git repository there are no worktrees, so only read-only attempts can race."""
    modes = [resolved.session.permissions for resolved in attempts.settings]
    if len(modes) == 1 or any(mode != "read-only" for mode in modes):
        raise OmniError(
            "usage",
            f"{attempts.cwd} is in no git repository of its own, so the attempts cannot have "
            "worktrees.",
            "Run `git init` there, or let several share it with `--permissions read-only`.",
        )


@operation
async def get_race(daemon: Daemon, caller: Caller, request: GetRace) -> list[Standing]:
    db = daemon.database.reader
    references = _references(daemon, caller, request)
    found = [find_session_to_read(daemon, caller, each) for each in references]
    return [_standing(db, each) for each in _each_once(db, found, with_rivals=request.rivals)]


def _standing(db: Db, record: StoredSession) -> Standing:
    attempt = stored_attempts.get(db, record.session.id)
    # A verdict says nothing of what later turns have done.
    if not attempt or record.in_turn or attempt.revision != record.position:
        return Standing(session=record.session, outcome=None, seconds=None)
    return Standing(session=record.session, outcome=attempt.outcome, seconds=attempt.seconds)


@operation
async def interrupt_all(daemon: Daemon, caller: Caller, request: InterruptAll) -> list[Session]:
    found = [
        find_session(daemon, caller, session) for session in _references(daemon, caller, request)
    ]
    found = _each_once(daemon.database.reader, found, with_rivals=request.rivals)

    async def stop(session_id: str) -> None:
        await daemon.session(session_id).interrupt()
        if request.jobs:
            await daemon.session(session_id).stop_jobs()

    async with trio.open_nursery() as nursery:
        for record in found:
            nursery.start_soon(stop, record.session.id)
    return [daemon.record(record.session.id).session for record in found]


def _references(daemon: Daemon, caller: Caller, request: GetRace | InterruptAll) -> list[str]:
    """Lets a race be given by its name, or not at all. It never becomes the current session."""
    db = daemon.database.reader
    if not request.rivals:
        return request.sessions or ["."]
    if request.sessions:
        most = daemon.config.last_good().max_engines
        return [_attempt_named(db, each, most) or each for each in request.sessions]
    here = (sessions.get(db, each).session for each in stored_attempts.started_in(db, caller.cwd))
    if newest := max(
        (each for each in here if each.rivals), key=attrgetter("created"), default=None
    ):
        return [newest.id]
    hint = Hint("Name one of its attempts. ", Suggestion("ls"), " lists them.")
    raise OmniError("not_found", "No race was started in this directory.", hint)


def _attempt_named(db: Db, name: str, most: int) -> str | None:
    """`--name try` has named the attempts try-1, try-2 and so on. Some may have been removed."""
    for each in (name, *(f"{name}-{number}" for number in range(1, most + 1))):
        if (record := sessions.by_id_or_name(db, each)) and (each == name or record.session.rivals):
            return record.session.id
    return None


def _each_once(db: Db, found: list[StoredSession], *, with_rivals: bool) -> list[StoredSession]:
    """Rivals come in the order in which they were started. Removed ones are left out."""
    if with_rivals:
        ids = (rival for record in found for rival in record.session.rivals)
        rivals = filter(None, (sessions.by_id_or_name(db, rival) for rival in ids))
        found = sorted([*found, *rivals], key=lambda record: record.session.created)
    return list({record.session.id: record for record in found}.values())
