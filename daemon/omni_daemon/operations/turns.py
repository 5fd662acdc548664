from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.prompts import deliver, earlier_answer, make_prompt
from omni_daemon.operations.sessions import change_settings, shape_for
from omni_daemon.operations.trust import require_trust
from omni_daemon.running.aside import ask_aside
from omni_daemon.running.hub import whisper
from omni_daemon.running.service import Service
from omni_daemon.running.settling import require_same
from omni_daemon.store import chain, revisions, stepping, turns, unsent
from omni_daemon.store.records import Record
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol.errors import OmniError
from omni_protocol.events import AsideDelta
from omni_protocol.messages import Note
from omni_protocol.requests.turns import Accepted, Ask, Interrupt, Interrupted, Retry, Send


def recipient(service: Service, caller: Caller, request: Send) -> Record | None:
    """The session that a send goes to. None if it starts one."""
    if request.new + request.newest + (request.session is not None) > 1:
        raise OmniError("usage", "A session, --new and -c exclude each other.", "Give one of them.")
    if request.session is not None:
        return caller.find(service, request.session)
    return None if request.new else (caller.newest if request.newest else caller.current)(service)


@operation
async def send(service: Service, caller: Caller, request: Send) -> Accepted:
    if earlier := earlier_answer(service.database.glance, request.key):
        return earlier
    prompt = make_prompt(request.text, request.attachments, request.literal)
    service.config.get()  # A broken file is refused before anything is stored.
    record = recipient(service, caller, request)
    if record is None:
        shape = shape_for(service, caller, request.settings, None)
        notices = shape.notices

        def open_session(transaction: Transaction) -> Writer:
            return transaction.create(shape.session, shape.system, caller.client)
    else:
        require_same(record, request.settings, caller.cwd)
        notices = []
        if request.now:
            require_trust(
                service, caller, record.session, caller.env_for(service, record.session.id)
            )
            await service.runner(record.session.id).interrupt()

        def open_session(transaction: Transaction) -> Writer:
            writer = transaction.open(record.session.id)
            if request.is_draft:
                writer.set_draft("", caller.terminal or "")
            return writer

    env = caller.env_for(service, record.session.id if record else None)
    accepted = await deliver(
        service,
        caller,
        open_session,
        prompt,
        env,
        request.follow,
        request.key,
        timeout=request.timeout,
    )
    accepted.notices += notices
    return accepted


@operation
async def retry(service: Service, caller: Caller, request: Retry) -> Accepted:
    session_id = caller.find(service, request.session).session.id
    env = caller.required_env(service, session_id)

    def go_on(transaction: Transaction) -> Accepted:
        writer = transaction.open(session_id)
        turns.require_more_to_do(writer)
        is_unfinished = turns.is_unfinished(writer)
        notices = change_settings(service, caller, writer, request.settings)
        require_trust(service, caller, writer.session, env)
        writer.record.paused = False
        if is_unfinished:
            prompt = turns.resume(writer, caller.client)
            writer.envs[prompt.id] = env
        else:
            prompt = unsent.queue(writer.db, session_id)[0].message
        turns.release(writer, env)
        caller.make_current(writer)
        return Accepted(writer.session, prompt.id, False, notices)

    accepted = await service.transact(go_on, follower=caller.listener if request.follow else None)
    service.runner(session_id).limit_time(accepted.message, request.timeout)
    return accepted


@operation
async def interrupt(service: Service, caller: Caller, request: Interrupt) -> Interrupted:
    session_id = caller.find(service, request.session).session.id
    was_running = await service.runner(session_id).interrupt()

    def retract(writer: Writer) -> None:
        prompt_id = revisions.get(writer.db, session_id, writer.record.position).prompt
        node = chain.with_id(writer.db, writer.record.head, prompt_id or "")
        if node is None or writer.record.state not in ("stopped", "failed"):
            hint = f"`omni undo {session_id}` takes back a finished one."
            raise OmniError("conflict", "There is no unfinished turn to take back.", hint)
        texts = (
            chain.get_message(writer.db, node.entry).own_text,
            unsent.draft(writer.db, session_id),
        )
        stepping.undo(writer, caller.client)
        writer.set_draft("\n\n".join(filter(None, texts)), by="")

    if request.retract:
        await service.update(session_id, retract)
    return Interrupted(service.record(session_id).session, was_running)


@operation
async def ask(service: Service, caller: Caller, request: Ask) -> str:
    make_prompt(request.text, (), literal=True)
    record = caller.find(service, request.session)
    session_id = record.session.id
    env = caller.required_env(service, session_id)
    require_trust(service, caller, record.session, env)
    setup = service.runner(session_id).seat.setup(record, env)
    links = await service.database.read(lambda db: chain.links_since_clear(db, record.head))

    def pass_on(text: str) -> None:
        if caller.listener:
            whisper(caller.listener, AsideDelta(session_id, text))

    with caller.while_present():
        answer = await ask_aside(service, setup, links, request.text, pass_on, payer=session_id)

    note = Note("aside", f"{request.text}\n\n{answer}")
    await service.update(session_id, lambda writer: writer.append(note))
    return answer
