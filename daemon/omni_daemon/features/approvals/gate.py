"""The gate, which decides what an agent or an HTTP caller may do beyond reading."""

from typing import Any, TypeVar, cast

from omni_daemon.features.approvals import approvals
from omni_daemon.features.approvals.proposals import PROPOSERS, Proposal, propose
from omni_daemon.features.caller import AGENT, Caller
from omni_daemon.features.rerun.attempts import check_files
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import revisions
from omni_protocol.errors import OmniError
from omni_protocol.requests import Request
from omni_protocol.requests.rerun import Rerun
from omni_protocol.settings import is_stricter

T = TypeVar("T")


async def admit(daemon: Daemon, caller: Caller, request: Request[T]) -> Request[T]:
    """Returns the request to run now, or raises because it was refused or parked for approval.

    A request that cannot be described to a person in full is refused, never parked.
    """
    if type(request) not in PROPOSERS:
        raise _refusal(request)
    is_gate_on = daemon.config.get().control.require_approval_for_rerun
    proposal = propose(daemon, caller, request)
    if proposal.attempts:  # Nobody is asked to approve what would fail for want of a snapshot.
        await check_files(daemon, caller, proposal.attempts)
    if is_gate_on or not _is_safe_without_approval(daemon, caller, proposal):
        raise approvals.as_error(await approvals.park(daemon, caller, proposal))
    return cast(Request[T], proposal.request)


def _refusal(request: Request[Any]) -> OmniError:
    message = f"An agent may not use {request.method}: only a person may."
    hint = "Ask your user to do it. You may read, and ask for a rerun, send, retry or aside."
    return OmniError("forbidden", message, hint)


def _is_safe_without_approval(daemon: Daemon, caller: Caller, proposal: Proposal) -> bool:
    """Whether it is a plain rerun that gives an agent no power that it does not have already."""
    if not isinstance(proposal.request, Rerun) or proposal.options:
        return False
    if not caller.is_agent:
        return True
    if (own_id := caller.own_session(daemon)) is None:
        return False
    own, fork = daemon.record(own_id).session, proposal.settings[0].session
    return (
        # The same permission mode may allow more in another engine.
        fork.engine == own.engine
        and not is_stricter(own.permissions, fork.permissions)
        and not is_stricter(own.permissions, fork.after_plan or fork.permissions)
        # A subfolder will not do, because the agent may have put engine settings in it.
        and fork.cwd == own.cwd
        # A fork that an agent made may not fork again, or reruns could loop forever.
        and not revisions.get(daemon.database.reader, own_id, 0).actor.startswith(AGENT)
    )
