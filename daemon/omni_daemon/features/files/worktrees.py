"""Giving sessions worktrees of their own, and tracking which session owns each."""

import os
import shlex
import shutil
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import PurePath

import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Environment
from omni_daemon.features.files.jobs import sessions_with_jobs_in
from omni_daemon.features.files.timeline import Point
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import file_effects
from omni_daemon.system.processes import run_child, sole_cause
from omni_daemon.workspace.checkout import Checkout
from omni_daemon.workspace.workspaces import checkout_at
from omni_daemon.workspace.worktrees import Worktree
from omni_protocol.errors import OmniError
from omni_protocol.views import Session


def move(session: Session, old_root: str, new_root: str) -> None:
    """Moves a session to the same folder in another checkout."""
    session.cwd = str(PurePath(new_root, os.path.relpath(session.cwd, old_root)))
    others = [folder for folder in session.former_folders if folder not in (old_root, new_root)]
    session.former_folders, session.moved_at = [*others, old_root], None


def worktree_notice(session: Session) -> str:
    return f"It works in {session.cwd}. `omni apply {session.id}` merges its changes back."


@asynccontextmanager
async def in_new_worktrees(
    daemon: Daemon,
    sessions: Sequence[Session],
    checkout: Checkout,
    point: Point | None,
    env: Environment,
) -> AsyncIterator[None]:
    """Makes a worktree for each session that the body will create, and moves the session there.

    They hold the files of `point`, or with None the files as they are now. The worktree of a
    session that the body does not create is removed.
    """
    workspaces = daemon.snapshots.workspaces
    cwd = sessions[0].cwd
    snapshot = point.snapshot if point else (await workspaces.snapshot(checkout, cwd)).id
    made: list[tuple[Worktree, Session]] = []

    async def make(session: Session) -> None:
        worktree = await workspaces.add_worktree(checkout, snapshot)
        made.append((worktree, session))
        worktree = _with_origin(daemon, worktree, point)
        workspaces.save(worktree)
        move(session, checkout.root, worktree.root)
        await trio.Path(session.cwd).mkdir(parents=True, exist_ok=True)
        workspaces.save(replace(await _prepare(daemon, worktree, env), is_being_made=False))

    def set_owner(worktree: Worktree, session: Session) -> None:
        workspaces.save(replace(workspaces.worktree(worktree.root) or worktree, owner=session.id))

    try:
        async with trio.open_nursery() as nursery:
            for session in sessions:
                nursery.start_soon(make, session)
        yield
    except BaseException as error:
        with trio.CancelScope(shield=True), suppress(OmniError):
            for worktree, session in made:
                # The body may have been cancelled just after it committed.
                if file_effects.sessions_within(daemon.database.reader, worktree.root):
                    set_owner(worktree, session)
                else:
                    await workspaces.remove_worktree(worktree)
        raise sole_cause(error) from None
    for worktree, session in made:
        if session.id:
            set_owner(worktree, session)
        else:  # The request was a repeat, so the body created no session.
            await workspaces.remove_worktree(worktree)


def _with_origin(daemon: Daemon, worktree: Worktree, point: Point | None) -> Worktree:
    """Records where the worktree will be applied.

    A fork of an attempt is meant for the attempt's original checkout, and inherits its changes.
    """
    parent = daemon.snapshots.workspaces.worktree(worktree.origin)
    if point:
        worktree = replace(worktree, next_effect=point.next_effect, steps_done=point.steps_done)
    if parent is None:
        return worktree
    if point and point.root != parent.root:
        return replace(worktree, origin=parent.origin)
    inherited = parent.steps_to(worktree.base)
    return replace(
        worktree,
        origin=parent.origin,
        inherited=inherited,
        next_effect=parent.next_effect,
        steps_done=parent.steps_done,
    )


async def _prepare(daemon: Daemon, worktree: Worktree, env: Environment) -> Worktree:
    """Runs the user's `prepare_worktree` command, if there is one."""
    command = daemon.config.get().files.prepare_worktree
    if command is None:
        return worktree
    hint = "Nothing was started. Correct `prepare_worktree` in config.toml."
    name = os.path.expanduser(command[0])
    if "/" in name:
        name = os.path.join(worktree.root, name)
    if (program := shutil.which(name, path=env.get("PATH", ""))) is None:
        raise OmniError("config", f"{command[0]}, which prepares worktrees, is not found.", hint)
    words = [program, *command[1:]]
    done = await run_child(words, worktree.root, {**env, "OMNI_ORIGIN": worktree.origin})
    if done.returncode:
        said = (done.stderr or done.stdout[-2000:]).strip()
        message = f"`{shlex.join(command)}` exited with status {done.returncode} in a new worktree."
        raise OmniError("config", f"{message}\n{said}".strip(), hint)
    # What the command wrote is not the attempt's work.
    ready_at = time.time_ns()
    base = await daemon.snapshots.workspaces.snapshot(checkout_at(worktree.root, env))
    changes = await daemon.snapshots.workspaces.changes(worktree.base, base.id)
    added = (os.fsencode(change.path) for change in changes if change.kind == "added")
    prepared = frozenset([*base.manifest.ignored, *base.manifest.left_out, *added])
    return replace(worktree, base=base.id, prepared=prepared, ready_at=ready_at)


def reassign_worktrees(daemon: Daemon, session_id: str) -> None:
    """Gives each worktree of a removed session to another one that works in it."""
    workspaces = daemon.snapshots.workspaces
    for worktree in workspaces.worktrees():
        if worktree.owner == session_id and (heirs := _users_of(daemon, worktree)):
            workspaces.save(replace(worktree, owner=heirs[0]))


def owned_worktrees(daemon: Daemon, session_id: str, cwd: str) -> list[Worktree]:
    """Returns the worktrees that the session is or was in, and that nobody else uses or owns."""

    def is_owned(worktree: Worktree) -> bool:
        # It has no owner only if a daemon died just after making it.
        is_inside = PurePath(cwd).is_relative_to(worktree.root)
        return worktree.owner == session_id if worktree.owner else is_inside

    return [
        worktree
        for worktree in daemon.snapshots.workspaces.worktrees()
        if is_owned(worktree) and not worktree.is_given_away
        if {*_users_of(daemon, worktree)} <= {session_id}
    ]


def _users_of(daemon: Daemon, worktree: Worktree) -> list[str]:
    inside = file_effects.sessions_within(daemon.database.reader, worktree.root)
    return [*inside, *sessions_with_jobs_in(daemon, worktree.root)]
