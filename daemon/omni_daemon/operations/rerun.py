from msgspec import Struct

from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.prompts import deliver, make_prompt
from omni_daemon.operations.sessions import shape_for
from omni_daemon.running.service import Service
from omni_daemon.running.settling import Shape
from omni_daemon.running.setups import setup_for
from omni_daemon.store import anchors, chain, revisions, transcripts
from omni_daemon.store.chain import Head
from omni_daemon.store.records import Record
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Note, is_attached
from omni_protocol.requests.rerun import PrepareRerun, Rerun
from omni_protocol.requests.turns import Accepted
from omni_protocol.views import ShownMessage


class Fork(Struct):
    """A rerun that has been checked, and not yet made."""

    source: Record
    anchor: Message
    index: int
    head: Head
    shape: Shape

    def prompt(self, text: str | None, literal: bool) -> Message:
        if self.anchor.role != "user":
            if text is None:
                message = f"Message {self.index} is not a prompt, so there is nothing to resend."
                raise OmniError("usage", message, "Give the text to send after it.")
            return make_prompt(text, (), literal)
        attached = tuple(filter(is_attached, self.anchor.parts))
        if text is None:
            return Message("user", self.anchor.parts, literal=self.anchor.literal)
        return make_prompt(text, attached, literal)

    def create(self, transaction: Transaction, actor: str) -> Writer:
        summary = f"fork of {self.source.session.id} at message {self.index}"
        shape, origin = self.shape, (self.source, self.anchor.id, self.head)
        writer = transaction.create(shape.session, shape.system, actor, summary, *origin)
        for notice in shape.notices:
            writer.append(Note("settings", notice))
        return writer


def plan_fork(service: Service, caller: Caller, request: Rerun | PrepareRerun) -> Fork:
    db = service.database.glance
    source = caller.find(service, request.session)
    head = source.head
    if isinstance(request, Rerun) and request.revision is not None:
        head = revisions.get(db, source.session.id, request.revision).head
    node = anchors.locate(db, source.session.id, head, request.message)
    shape = shape_for(service, caller, request.settings, source)
    anchor = chain.get_message(db, node.entry)
    return Fork(source, anchor, node.count - 1, anchors.boundary(db, head, node), shape)


@operation
async def rerun(service: Service, caller: Caller, request: Rerun) -> Accepted:
    fork = plan_fork(service, caller, request)
    return await deliver(
        service,
        caller,
        lambda transaction: fork.create(transaction, caller.client),
        fork.prompt(request.text, request.literal),
        caller.env_for(service, fork.source.session.id),
        request.follow,
        request.key,
    )


@operation
async def prepare_rerun(service: Service, caller: Caller, request: PrepareRerun) -> ShownMessage:
    fork = plan_fork(service, caller, request)
    if caller.env is not None and not caller.is_agent:
        setup = setup_for(service.config.get(), fork.shape.session, fork.shape.system, caller.env)
        spare = service.pool.prepare(setup, chain.context_key(service.database.glance, fork.head))
        if spare:
            caller.on_leaving.callback(spare.release_if_unclaimed)
    shown = transcripts.shown_message(fork.anchor, fork.index, brief=True)
    shown.text = fork.anchor.own_text if fork.anchor.role == "user" else ""
    return shown
