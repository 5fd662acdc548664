from omni_daemon.operations import approvals, operation
from omni_daemon.operations.caller import Caller
from omni_daemon.running.service import Service
from omni_daemon.store.approvals import pending
from omni_protocol.requests.inbox import Decide, Decided, ListInbox
from omni_protocol.views import InboxItem


def waiting_items(service: Service) -> list[InboxItem]:
    of_turns = [item for turn in service.turns for item in turn.asks.items]
    return of_turns + pending(service.database.glance)


@operation
async def list_inbox(service: Service, caller: Caller, request: ListInbox) -> list[InboxItem]:
    return waiting_items(service)


@operation
async def decide(service: Service, caller: Caller, request: Decide) -> Decided:
    for turn in service.turns:
        for item in turn.asks.items:
            if item.id == request.id:
                await turn.asks.decide(item.id, request.answer)
                return Decided(item, item.session)
    approval = approvals.find(service, request.id)
    return await approvals.decide(service, caller, approval, request.answer)
