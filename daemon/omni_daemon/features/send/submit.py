"""What `send` and `rerun` share: making a prompt, and handing it to a session exactly once."""

import binascii
from collections.abc import Callable, Sequence

from omni_daemon.engines.base import Environment
from omni_daemon.features.caller import Caller
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import idempotency_keys, queues, sessions, turns
from omni_daemon.store.database import Db
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol import limits
from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment, Message, Part, Text
from omni_protocol.requests.send import Accepted
from omni_protocol.views import held_notice


def require_text_size(text: str) -> None:
    if len(text) > limits.TEXT_BYTES or len(text.encode()) > limits.TEXT_BYTES:
        message = f"The text is over {limits.TEXT_BYTES // limits.MIB} MiB."
        raise OmniError("too_large", message, "Put it in a file, and ask the agent to read that.")


def make_prompt(text: str, attached: Sequence[Part], literal: bool) -> Message:
    if not text.strip():
        raise OmniError("usage", "The message is empty.", "Give it some text.")
    require_text_size(text)
    for part in attached:
        if isinstance(part, Text):
            require_text_size(part.text)
            literal = True
        elif isinstance(part, Attachment):
            _require_valid(part)
    return Message("user", (*attached, Text(text)), literal=literal)


def _require_valid(attachment: Attachment) -> None:
    name = attachment.name or "An attachment"
    if len(attachment.data) * 3 // 4 > limits.ATTACHMENT_BYTES:
        message = f"{name} is over {limits.ATTACHMENT_BYTES // limits.MIB} MiB."
        raise OmniError("too_large", message, "Attach a smaller file.")
    try:
        binascii.a2b_base64(attachment.data, strict_mode=True)
    except ValueError:
        raise OmniError("usage", f"{name} is not valid base64.") from None


def earlier_answer(db: Db, key: str | None) -> Accepted | None:
    if key is None or not (found := idempotency_keys.find(db, key)):
        return None
    session_id, message_id = found
    queued = any(waiting.message.id == message_id for waiting in queues.of_session(db, session_id))
    return Accepted(sessions.get(db, session_id).session, message_id, queued)


async def deliver(
    daemon: Daemon,
    caller: Caller,
    open_session: Callable[[Transaction], Writer],
    prompt: Message,
    env: Environment | None,
    follow: bool,
    key: str | None = None,
    make_current: bool = True,
    timeout: float | None = None,
) -> Accepted:
    """Opens or creates a session and submits the prompt, in one transaction."""

    def submit(transaction: Transaction) -> Accepted:
        if earlier := earlier_answer(transaction.db, key):
            return earlier
        writer = open_session(transaction)
        require_trust(daemon, caller, writer.session, env)
        queued = turns.submit(writer, prompt, caller.client, env, timeout)
        if key is not None:
            idempotency_keys.add(writer.db, key, writer.id, prompt.id)
        if make_current:
            caller.make_current(writer)
        held = writer.session.held
        notices = [held_notice(writer.id, held)] if held else []
        return Accepted(writer.session, prompt.id, queued, notices)

    return await daemon.transact(submit, follower=caller.listener if follow else None)
