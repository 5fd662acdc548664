from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext

import trio
from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.engines.base import Environment
from omni_daemon.features.caller import Caller
from omni_daemon.features.files.worktrees import in_new_worktrees, worktree_notice
from omni_daemon.features.registry import operation
from omni_daemon.features.rerun.rerun import plan_fork, worktree_point
from omni_daemon.features.send.submit import earlier_answer, make_prompt
from omni_daemon.features.sessions.settings import Resolved, resolve_settings
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import idempotency_keys, turns
from omni_daemon.store.writer import Transaction, Writer
from omni_daemon.workspace.checkout import find_checkout
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message
from omni_protocol.requests.race import InterruptAll, Race
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Accepted, Send
from omni_protocol.settings import Settings


class _Attempt(Struct):
    resolved: Resolved
    prompt: Message
    create: Callable[[Transaction, str], Writer]


def _plan(daemon: Daemon, caller: Caller, task: Rerun | Send, settings: Settings) -> _Attempt:
    if isinstance(task, Rerun):
        fork = plan_fork(daemon, caller, replace(task, settings=settings))
        return _Attempt(fork.resolved, fork.prompt(task.text, task.literal), fork.create)
    resolved = resolve_settings(daemon, caller, settings, None)
    prompt = make_prompt(task.text, task.attachments, task.literal)
    return _Attempt(
        resolved, prompt, lambda t, actor: t.create(resolved.session, resolved.system, actor)
    )


def _task_of(daemon: Daemon, request: Race) -> Rerun | Send:
    task, most = request.rerun or request.send, daemon.config.get().max_engines
    if task is None or (request.rerun and request.send):
        raise OmniError("usage", "A race takes either a rerun or a send.")
    if not 1 <= len(request.attempts) <= most:
        hint = "`max_engines` in config.toml sets that limit."
        raise OmniError("usage", f"There can be from 1 to {most} attempts.", hint)
    if isinstance(task, Rerun) and task.files:
        hint = "Leave --files out: each gets a worktree with the files as they were."
        raise OmniError("usage", "Several attempts cannot share one folder.", hint)
    if isinstance(task, Send) and (task.session or task.newest or not task.new):
        hint = "Add --new, or fork a session with `omni rerun SESSION -1 TEXT`."
        raise OmniError("usage", "Worktrees and several attempts are for new sessions.", hint)
    return task


async def _apart(
    daemon: Daemon, caller: Caller, task: Rerun | Send, attempts: list[_Attempt], env: Environment
) -> AbstractAsyncContextManager[None]:
    """Keeps the attempts out of each other's files."""
    sessions = [attempt.resolved.session for attempt in attempts]
    cwd = sessions[0].cwd
    if any(session.cwd != cwd for session in sessions):
        raise OmniError("usage", "The attempts must start from one directory.")
    if checkout := find_checkout(cwd, env):
        point = await worktree_point(daemon, caller, task) if isinstance(task, Rerun) else None
        return in_new_worktrees(daemon, sessions, checkout, point, env)
    if len(sessions) > 1 and all(session.permissions == "read-only" for session in sessions):
        return nullcontext()
    message = f"{cwd} is in no git repository of its own, so the attempts cannot have worktrees."
    hint = "Run `git init` there, or let several share it with `--permissions read-only`."
    raise OmniError("usage", message, hint)


async def check_race(daemon: Daemon, caller: Caller, request: Race) -> None:
    """Refuses what `race` would, and makes nothing."""
    task = _task_of(daemon, request)
    attempts = [_plan(daemon, caller, task, settings) for settings in request.attempts]
    await _apart(daemon, caller, task, attempts, caller.env or {})


@operation
async def race(daemon: Daemon, caller: Caller, request: Race) -> list[Accepted]:
    task = _task_of(daemon, request)
    attempts = [_plan(daemon, caller, task, settings) for settings in request.attempts]
    keys = [task.key and task.key + f"#{at}" * bool(at) for at in range(len(attempts))]
    earlier = [earlier_answer(daemon.database.reader, key) for key in keys]
    if any(earlier):
        return [answer for answer in earlier if answer]
    source = caller.find(daemon, task.session) if isinstance(task, Rerun) else None
    env = caller.required_env(daemon, source.session.id if source else None)
    for attempt in attempts:  # Before a worktree is prepared for any of them.
        require_trust(daemon, caller, attempt.resolved.session, env)

    def start(transaction: Transaction) -> list[Accepted]:
        writers = [attempt.create(transaction, caller.client) for attempt in attempts]
        accepted = []
        for writer, attempt, key in zip(writers, attempts, keys, strict=True):
            require_trust(daemon, caller, writer.session, env)  # Its files may be older ones.
            writer.session.rivals = [other.id for other in writers if other is not writer]
            turns.submit(writer, attempt.prompt, caller.client, env, task.timeout)
            if key:
                idempotency_keys.add(writer.db, key, writer.id, attempt.prompt.id)
            notices = [] if source else attempt.resolved.notices  # A fork has them as notes.
            accepted.append(Accepted(writer.session, attempt.prompt.id, False, notices))
        if len(writers) == 1:
            caller.make_current(writers[0])
            accepted[0].notices.append(worktree_notice(writers[0].session))
        return accepted

    with caller.while_present():
        async with await _apart(daemon, caller, task, attempts, env):
            return await daemon.transact(start, caller.listener if task.follow else None)


@operation
async def interrupt_all(daemon: Daemon, caller: Caller, request: InterruptAll) -> None:
    found = [caller.find(daemon, session).session.id for session in request.sessions]
    async with trio.open_nursery() as nursery:
        for session_id in found:
            nursery.start_soon(daemon.session(session_id).interrupt)
