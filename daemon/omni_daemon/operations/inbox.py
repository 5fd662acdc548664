from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.running.service import Service
from omni_protocol.errors import OmniError
from omni_protocol.requests.inbox import Decide, Decided, ListInbox
from omni_protocol.views import InboxItem


def waiting_items(service: Service) -> list[InboxItem]:
    return [item for turn in service.turns for item in turn.asks.items]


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
    message = f"Nothing waits under {request.id}. It may have been answered already."
    raise OmniError("not_found", message, "`omni inbox` lists what waits.")
