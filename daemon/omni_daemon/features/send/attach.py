"""`omni attach`: what the chat needs to know beyond the events of its subscription."""

from itertools import islice

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.features.sessions.describe import describe
from omni_daemon.features.sessions.recipient import addressee
from omni_daemon.history.outline import messages_in
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.settings import Resolved
from omni_daemon.store import chain, transcripts
from omni_daemon.store.database import Db
from omni_protocol.messages import Message, split_shell
from omni_protocol.requests.attach import ListPrompts, Preview
from omni_protocol.requests.new import Settled
from omni_protocol.views import ShownMessage


@operation
async def preview(daemon: Daemon, caller: Caller, request: Preview) -> Settled:
    target = addressee(daemon, caller, request)
    notices = target.notices if isinstance(target, Resolved) else []
    return describe(daemon, caller, target.session, notices)


def _as_typed(message: Message, with_shell: bool) -> str | None:
    if not message.synthetic:
        text = message.own_text
        return f" {text}" if with_shell and text.startswith("!") else text
    run = split_shell(message.text) if with_shell else None
    return f"!{run.command}" if run else None


@operation
async def list_prompts(daemon: Daemon, caller: Caller, request: ListPrompts) -> list[ShownMessage]:
    head = find_session_to_read(daemon, caller, request.session).head

    def read(db: Db) -> list[ShownMessage]:
        rows = reversed(list(enumerate(messages_in(chain.outline(db, head)))))
        users = ((i, chain.get_message(db, row.key)) for i, row in rows if row.kind == "user")
        texts = ((index, each, _as_typed(each, request.shell)) for index, each in users)
        typed = ((index, message, text) for index, message, text in texts if text is not None)
        prompts = []
        for index, message, text in islice(typed, request.limit):
            prompts.append(transcripts.shown_message(message, index, brief=True))
            prompts[-1].text = text
        return prompts

    return await daemon.database.read(read)
