"""What an attempt has changed in its worktree, and what a checkout has not committed."""

import os

from omni_daemon.features.caller import Caller
from omni_daemon.features.files.restore import git_env
from omni_daemon.features.lookup import find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.workspace.checkout import enclosing_checkout
from omni_daemon.workspace.threads import in_thread
from omni_daemon.workspace.uncommitted import uncommitted_patch
from omni_daemon.workspace.workspaces import checkout_at
from omni_protocol.errors import OmniError
from omni_protocol.requests.changes import GetChanges, GetUncommitted


@operation
async def get_changes(daemon: Daemon, caller: Caller, request: GetChanges) -> str:
    session = find_session_to_read(daemon, caller, request.session).session
    workspaces = daemon.snapshots.workspaces
    if (worktree := workspaces.worktree(session.cwd)) is None:
        raise OmniError("conflict", f"It has no worktree: it works in {session.cwd} itself.")
    now = await workspaces.snapshot(checkout_at(worktree.root, git_env(daemon, caller, session.id)))
    steps = worktree.steps_to(now.id)
    return "".join([await workspaces.patch(old, new) for old, new in steps if old != new])


@operation
async def get_uncommitted(daemon: Daemon, caller: Caller, request: GetUncommitted) -> str:
    if not os.path.isabs(request.cwd):
        raise OmniError("usage", f"{request.cwd} is not an absolute path.")
    if checkout := enclosing_checkout(request.cwd, git_env(daemon, caller, None)):
        return await in_thread(uncommitted_patch, checkout)
    message = f"{request.cwd} is in no git repository, so there is no diff."
    raise OmniError("not_found", message, "`git init` makes one.")
