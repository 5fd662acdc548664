"""`omni rerun`: forking a session at a message, and sending a prompt there."""

from contextlib import suppress

import trio

from omni_daemon.features.caller import Caller
from omni_daemon.features.files import timeline
from omni_daemon.features.registry import operation
from omni_daemon.features.rerun.attempts import Attempts, check_files, later_steps, start
from omni_daemon.features.rerun.fork import Anchor, find_anchor
from omni_daemon.features.rerun.fork_files import files_for_rerun
from omni_daemon.features.send.submit import earlier_answer
from omni_daemon.features.sessions.settings import resolve_settings
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.history.replay import prompts_in
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.slims import own_servers
from omni_daemon.runtime.spec import spec_for
from omni_daemon.store import chain, transcripts
from omni_protocol.errors import OmniError
from omni_protocol.requests.rerun import CheckRerun, PrepareRerun, Rerun, RerunCheck
from omni_protocol.requests.send import Accepted
from omni_protocol.views import ShownMessage, listed

_NOTICE_SECONDS = 5


def plan_rerun(daemon: Daemon, caller: Caller, request: Rerun) -> tuple[Anchor, Attempts]:
    files = files_for_rerun(request)
    anchor = find_anchor(daemon, caller, request.session, request.message, request.revision)
    resolved = resolve_settings(daemon, caller, request.settings, anchor.source)
    later = later_steps(daemon, request, anchor)
    attempts = Attempts(task=request, anchor=anchor, settings=[resolved], files=files, later=later)
    return anchor, attempts


@operation
async def rerun(daemon: Daemon, caller: Caller, request: Rerun) -> Accepted:
    if earlier := earlier_answer(daemon.database.reader, request.key):
        return earlier
    anchor, attempts = plan_rerun(daemon, caller, request)
    [accepted] = await start(daemon, caller, attempts)
    if attempts.files.is_shared:
        accepted.notices += await _files_changed_since(daemon, anchor, accepted.session.id)
    return accepted


async def _files_changed_since(daemon: Daemon, anchor: Anchor, fork_id: str) -> list[str]:
    """Returns a notice if the fork's files are no longer as they were at the anchor.

    It uses the snapshot that the fork's turn takes anyway, so the model is not kept waiting.
    """
    turn = daemon.turn_of(fork_id)
    # The notice is left out if a snapshot is missing or takes too long.
    with suppress(OmniError), trio.move_on_after(_NOTICE_SECONDS):
        then = timeline.point_at(daemon.database.reader, anchor.source_head, anchor.index).snapshot
        now = await turn.first_snapshot() if turn else None
        if now and (changes := await daemon.snapshots.workspaces.changes(then, now)):
            names = listed([change.path for change in changes], 3)
            return [
                f"Files have changed since message {anchor.index}, and the fork has them as they "
                f"are now (see --files and --worktree): {names}"
            ]
    return []


@operation
async def check_rerun(daemon: Daemon, caller: Caller, request: CheckRerun) -> RerunCheck:
    anchor, attempts = plan_rerun(daemon, caller, request.rerun)
    files = await check_files(daemon, caller, attempts)
    turns = len(prompts_in(attempts.new_steps())) if request.rerun.replay else 1
    return RerunCheck(
        source=anchor.source.session.id, collides=attempts.collides, files=files, turns=turns
    )


@operation
async def prepare_rerun(daemon: Daemon, caller: Caller, request: PrepareRerun) -> ShownMessage:
    anchor = find_anchor(daemon, caller, request.session, request.message)
    resolved = resolve_settings(daemon, caller, request.settings, anchor.source)
    if not caller.is_agent:
        # The user should hear of an untrusted folder before typing the new prompt.
        require_trust(daemon, caller, resolved.session, caller.env)
        # A spare is prepared for a stored history, and a fork's own slim is not stored yet.
        may_prepare = request.start_engine and not await daemon.database.read(anchor.slim)
        if may_prepare and caller.env is not None:
            own = own_servers(daemon.database.reader, anchor.fork_head)
            spec = spec_for(daemon.config.get(), resolved.session, resolved.system, caller.env, own)
            history = chain.context_key(daemon.database.reader, anchor.fork_head)
            release = daemon.prepare_fork(spec, anchor.source.session.id, history)
            caller.on_disconnect.callback(release)
    shown = transcripts.shown_message(anchor.message, anchor.index, brief=True)
    shown.text = anchor.message.own_text if anchor.message.role == "user" else ""
    return shown
