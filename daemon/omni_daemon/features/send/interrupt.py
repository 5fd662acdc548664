"""`omni interrupt`: stopping a turn, and optionally moving its prompt back to the draft."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session
from omni_daemon.features.registry import operation
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import chain, drafts, queues, revisions, turns, undo_redo
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.messages import Message, split_shell
from omni_protocol.requests.interrupt import Interrupt, Interrupted


def _is_typed(message: Message) -> bool:
    return message.role == "user" and not message.synthetic


@operation
async def interrupt(daemon: Daemon, caller: Caller, request: Interrupt) -> Interrupted:
    session_id = find_session(daemon, caller, request.session).session.id
    waiting = queues.shown(daemon.database.reader, session_id) if request.send_steers else []
    steers = {each.id for each in waiting if each.steer}
    was_running = await daemon.session(session_id).interrupt(turn_id=request.turn)
    if request.jobs:
        await daemon.session(session_id).stop_jobs()

    def retract(writer: Writer) -> None:
        prompt_id = revisions.get(writer.db, session_id, writer.record.position).prompt
        node = chain.with_id(writer.db, writer.record.head, prompt_id or "")
        if node is None or writer.record.state not in ("stopped", "failed"):
            hint = Hint(Suggestion("undo", session_id), " takes back a finished one.")
            raise OmniError("conflict", "There is no unfinished turn to take back.", hint)
        links = chain.entries_from(writer.db, writer.record.head, node.count - 1)
        messages = [link.entry for link in links if isinstance(link.entry, Message)]
        said = [each.own_text for each in messages[1:] if _is_typed(each)]
        prompt = chain.get_message(writer.db, node.entry).own_text
        run = split_shell(prompt)
        texts = (f"!{run.command}" if run else prompt, *said, drafts.get(writer.db, session_id))
        undo_redo.undo(writer, caller.client)
        writer.set_draft("\n\n".join(filter(None, texts)), by="")
        writer.give_back_attachments(filter(_is_typed, messages))

    def send_steers(writer: Writer) -> None:
        env = caller.required_env(daemon, session_id)
        require_trust(daemon, caller, writer.session, env)
        turns.release_some(writer, env, steers)

    if request.retract and (was_running or request.turn is None):
        await daemon.update(session_id, retract)
    if steers and was_running:
        await daemon.update(session_id, send_steers)
    return Interrupted(daemon.record(session_id).session, was_running=was_running)
