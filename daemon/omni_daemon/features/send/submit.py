"""Making a prompt, and submitting it to a session exactly once."""

import binascii
from collections.abc import Sequence

from omni_daemon.engines.base import Environment
from omni_daemon.features.caller import Caller
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.history.expansions import as_attachment
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import idempotency_keys, queues, sessions, turns
from omni_daemon.store.database import Db
from omni_daemon.store.writer import Writer
from omni_protocol import limits
from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment, Message, Part, Text
from omni_protocol.requests.send import Accepted
from omni_protocol.views import held_notice, wait_notice


def require_text_size(text: str) -> None:
    if len(text) > limits.TEXT_BYTES or len(text.encode()) > limits.TEXT_BYTES:
        message = f"The text is over {limits.TEXT_BYTES // limits.MIB} MiB."
        raise OmniError("too_large", message, "Put it in a file, and ask the agent to read that.")


def make_prompt(text: str, attached: Sequence[Part] = (), *, literal: bool) -> Message:
    """Builds a user message within the size limits.

    A `literal` message is data: the engine does not act on a `/command` or `@file` in it. A message
    with an attached text is always literal.
    """
    if not text.strip():
        raise OmniError("usage", "The message is empty.", "Give it some text.")
    require_text_size(text)
    require_attachable(attached)
    literal = literal or any(isinstance(part, Text) for part in attached)
    # Only an engine may say that it added a part, since its record is sent without being shown.
    return Message("user", (*map(as_attachment, attached), Text(text)), literal=literal)


def require_attachable(parts: Sequence[Part]) -> None:
    for part in parts:
        if isinstance(part, Text):
            require_text_size(part.text)
        elif isinstance(part, Attachment):
            _require_valid(part)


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
    """Returns the answer that a request with this idempotency key got, if there was one."""
    if key is None or not (found := idempotency_keys.find(db, key)):
        return None
    session_id, message_id = found
    queued = any(waiting.message.id == message_id for waiting in queues.of_session(db, session_id))
    return Accepted(session=sessions.get(db, session_id).session, message=message_id, queued=queued)


def submit(
    daemon: Daemon,
    caller: Caller,
    writer: Writer,
    prompt: Message,
    *,
    env: Environment | None,
    timeout: float | None,
    key: str | None = None,
) -> Accepted:
    """Starts the prompt's turn, or queues the prompt, once the writer's transaction commits.

    With no `env` the prompt is held in the queue. With a `key`, ask `earlier_answer` first, in the
    same transaction.
    """
    require_trust(daemon, caller, writer.session, env)
    queued = turns.submit(writer, prompt, caller.client, env, timeout)
    if key is not None:
        idempotency_keys.add(writer.db, key, writer.id, prompt.id)
    notices = list(filter(None, [wait_notice(writer.session)]))
    if held := writer.session.held:
        first = "" if env is None else "This message goes first. "
        notices.append(first + held_notice(writer.id, held))
    return Accepted(session=writer.session, message=prompt.id, queued=queued, notices=notices)
