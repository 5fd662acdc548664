"""`omni ask`: a side question that is answered from the context and stored only as a note."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session
from omni_daemon.features.registry import operation
from omni_daemon.features.send.submit import make_prompt
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.hub import publish_to
from omni_daemon.store import chain
from omni_daemon.store.writer import Writer
from omni_protocol.events import Activity, AsideDelta
from omni_protocol.messages import Note, aside_note
from omni_protocol.requests.ask import Ask


@operation
async def ask(daemon: Daemon, caller: Caller, request: Ask) -> str:
    make_prompt(request.text, literal=True)  # This refuses an empty or oversized question.
    record = find_session(daemon, caller, request.session)
    session_id = record.session.id
    env = caller.required_env(daemon, session_id)
    require_trust(daemon, caller, record.session, env)
    spec = daemon.session(session_id).spec(env)
    entries = await daemon.database.read(lambda db: chain.entries_since_clear(db, record.head))

    def stream(text: str) -> None:
        if caller.listener:
            publish_to(caller.listener, AsideDelta(session_id, text))

    async def keep(repair: Note) -> None:
        def store(writer: Writer) -> None:
            # A running turn has its context already, and will meet a refusal by itself.
            if not (writer.record.in_turn or writer.record.lent):
                writer.append(repair)

        if caller.listener:
            publish_to(caller.listener, Activity(session_id, repair.text))
        await daemon.update(session_id, store)

    with caller.while_connected():
        answer = await daemon.ask_aside(
            spec, entries, request.text, stream, payer=session_id, on_repair=keep
        )

    note = aside_note(request.text, answer)
    await daemon.update(session_id, lambda writer: writer.append(note))
    return answer
