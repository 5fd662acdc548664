from itertools import islice

from omni_daemon.history.outline import messages_in
from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.sessions import settled, shape_for
from omni_daemon.operations.turns import recipient
from omni_daemon.running.service import Service
from omni_daemon.running.settling import require_same
from omni_daemon.store import chain, transcripts
from omni_daemon.store.database import Db
from omni_protocol.requests.attach import ListPrompts, Preview
from omni_protocol.requests.sessions import Settled
from omni_protocol.requests.turns import Send
from omni_protocol.views import ShownMessage


@operation
async def preview(service: Service, caller: Caller, request: Preview) -> Settled:
    send = Send("", request.session, new=request.new, newest=request.newest)
    if record := recipient(service, caller, send):
        require_same(record, request.settings, caller.cwd)
        return settled(service, caller, record.session, [])
    shape = shape_for(service, caller, request.settings, None)
    return settled(service, caller, shape.session, shape.notices)


@operation
async def list_prompts(
    service: Service, caller: Caller, request: ListPrompts
) -> list[ShownMessage]:
    head = caller.find(service, request.session, "read").head

    def read(db: Db) -> list[ShownMessage]:
        rows = reversed(list(enumerate(messages_in(chain.outline(db, head)))))
        users = ((i, chain.get_message(db, row.key)) for i, row in rows if row.kind == "user")
        typed = ((index, message) for index, message in users if not message.synthetic)
        prompts = []
        for index, message in islice(typed, request.limit):
            prompts.append(transcripts.shown_message(message, index, brief=True))
            prompts[-1].text = message.own_text
        return prompts

    return await service.database.read(read)
