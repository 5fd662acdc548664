"""`omni inbox`, `omni approve` and `omni deny`: all that waits for a person's answer."""

from omni_daemon.features.approvals import approvals
from omni_daemon.features.caller import Caller
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store.approvals import pending
from omni_protocol.requests.inbox import Approval, Decide, Decided, GetApproval, ListInbox
from omni_protocol.views import InboxItem


def waiting_items(daemon: Daemon) -> list[InboxItem]:
    """Returns the running turns' permission requests, and then the parked requests."""
    of_turns = [item for turn in daemon.turns for item in turn.requests]
    return of_turns + pending(daemon.database.reader)


@operation
async def inbox(daemon: Daemon, caller: Caller, request: ListInbox) -> list[InboxItem]:
    return waiting_items(daemon)


@operation
async def get_approval(daemon: Daemon, caller: Caller, request: GetApproval) -> Approval:
    return approvals.find(daemon, request.id)


@operation
async def decide(daemon: Daemon, caller: Caller, request: Decide) -> Decided:
    for turn in daemon.turns:
        for item in turn.requests:
            if item.id == request.id:
                await turn.decide(item.id, request.answer)
                return Decided(item, item.session)
    approval = approvals.find(daemon, request.id)
    return await approvals.decide(daemon, caller, approval, request.answer)
