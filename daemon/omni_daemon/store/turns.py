"""How a turn starts and ends in the store. Every step is inside the caller's transaction."""

from collections.abc import Mapping
from typing import cast

from msgspec.structs import replace

from omni_daemon.history.pairing import INTERRUPTED, stand_in, unanswered
from omni_daemon.store import chain, revisions, unsent
from omni_daemon.store.records import TurnState
from omni_daemon.store.writer import Dispatched, Writer
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.messages import Clear, Message, Note, Text, first_line
from omni_protocol.views import Outcome

# /new and /reset are Claude Code's and Codex's other names for it.
_CLEAR_COMMANDS = ("/clear", "/new", "/reset")
_GO_ON = "Continue from where you stopped."
_TITLE_WIDTH = 60


def submit(writer: Writer, prompt: Message, actor: str, env: Mapping[str, str] | None) -> bool:
    """Starts the prompt's turn, or queues it. Returns whether it was queued.

    With no environment to run in, it is held for the client that releases it.
    """
    writer.record.archived = False
    if env is not None:
        writer.envs[prompt.id] = env
    if env is None or writer.record.must_queue:
        unsent.enqueue(writer.db, writer.id, actor, prompt, held=env is None)
        writer.queue_changed()
        return True
    _start(writer, prompt, actor)
    return False


def start_next(writer: Writer) -> None:
    """Takes from the queue until a turn is running or nothing may go."""
    if not writer.session.queued:
        return
    for waiting in unsent.queue(writer.db, writer.id):
        if writer.record.must_queue:
            break
        if not waiting.held:
            unsent.dequeue(writer.db, waiting)
            _start(writer, waiting.message, waiting.actor)
            writer.queue_changed()


def hold(writer: Writer) -> None:
    if writer.session.queued:
        unsent.set_held(writer.db, writer.id, True)
        writer.queue_changed()


def hold_one(writer: Writer, message_id: str) -> None:
    """Does nothing if the message has left the queue."""
    for waiting in unsent.queue(writer.db, writer.id):
        if waiting.message.id == message_id:
            unsent.update(writer.db, replace(waiting, held=True))
            writer.queue_changed()


def release(writer: Writer, env: Mapping[str, str]) -> None:
    """Lets the held messages go, in the environment of whoever releases them."""
    if writer.session.held:
        writer.envs |= {w.message.id: env for w in unsent.queue(writer.db, writer.id) if w.held}
        unsent.set_held(writer.db, writer.id, False)
        writer.queue_changed()
    start_next(writer)


def _start(writer: Writer, prompt: Message, actor: str) -> None:
    text = prompt.own_text
    if not prompt.literal and len(prompt.parts) == 1 and text.strip() in _CLEAR_COMMANDS:
        writer.begin_revision("clear", "/clear", actor)
        writer.events.append(events.TurnStarted(writer.id, prompt.id))
        writer.append(Clear())
        writer.events.append(events.TurnEnded(writer.id, prompt.id, Outcome(writer.id, "idle", "")))
        writer.record.state, writer.engine_is_stale = "idle", True
        writer.session.problem = writer.session.context_tokens = None
        return
    history = chain.context_key(writer.db, writer.record.head)
    writer.begin_revision("turn", first_line(text, _TITLE_WIDTH), actor, prompt.id)
    _run(writer, prompt, history)
    writer.append(prompt)
    if not writer.session.title or writer.session.title.startswith("/"):
        writer.session.title = first_line(text, _TITLE_WIDTH)


def _run(writer: Writer, prompt: Message | None, history: chain.Head) -> None:
    writer.record.state, writer.record.archived, writer.session.problem = "running", False, None
    writer.events.append(events.TurnStarted(writer.id, prompt.id if prompt else None))
    writer.dispatched = Dispatched(prompt, history, writer.record.position)


def start_unprompted(writer: Writer) -> None:
    writer.begin_revision("turn", "background work finished", "engine")
    _run(writer, None, chain.context_key(writer.db, writer.record.head))


def is_unfinished(writer: Writer) -> bool:
    """Also true once an edit has left a prompt or a tool result at the end."""
    last = chain.last_where(writer.db, writer.record.head, "e.kind NOT IN ('note', 'aside', 'cut')")
    if last is None:
        return False
    return writer.record.state != "idle" or chain.kind_of(writer.db, last) in ("user", "tool")


def require_more_to_do(writer: Writer) -> None:
    """Refuses a retry that has neither a turn to finish nor a queue to release."""
    writer.record.require_no_turn()
    if not is_unfinished(writer) and not writer.session.held:
        hint = f"`omni rerun {writer.id} last-user --no-edit` asks again in a fork."
        raise OmniError("conflict", f"Session {writer.id} has no unfinished turn.", hint)


def resume(writer: Writer, actor: str) -> Message:
    """Goes on with an unfinished turn, and returns the prompt that its engine is given."""
    db = writer.db
    node = chain.at_index(db, writer.record.head, writer.session.message_count - 1)
    last = chain.get_message(db, node.entry) if node else None
    since = chain.outline(db, writer.record.head, node.count - 1) if node else []
    if node and last and last.role == "user" and all(row.kind != "compaction" for row in since):
        if revisions.get(db, writer.id, writer.record.latest).prompt != last.id:
            writer.begin_revision("turn", first_line(last.own_text, _TITLE_WIDTH), actor, last.id)
        _run(writer, last, chain.context_key(db, node.parent))
        return last
    # Not every engine can go on with no prompt, and to some a trailing reply means "prefill".
    prompt = Message("user", (Text(_GO_ON),), synthetic=True)
    _start(writer, prompt, actor)
    return prompt


def turn_into_note(writer: Writer, prompt: Message, output: str) -> None:
    """Takes a slash command that the engine ran itself out of the model's history."""
    if node := chain.with_id(writer.db, writer.record.head, prompt.id):
        rows = chain.outline(writer.db, writer.record.head, node.count - 1)
        writer.rechain(node.parent, (row for row in rows if row.key != node.entry), "")
    writer.append(Note("command", f"{prompt.text}\n{output}".rstrip()))


def resume_without_reasoning(writer: Writer) -> Message:
    """As `resume`, after the provider refused reasoning that was signed for another login."""
    rows = chain.outline(writer.db, writer.record.head)
    writer.rechain(None, (replace(row, intact=False) for row in rows), "")
    text = "The provider refused the earlier reasoning, as after a change of login. It is left out."
    writer.append(Note("engine", text))
    return resume(writer, "omni")


def end(
    writer: Writer,
    prompt_id: str | None,
    outcome: Outcome,
    partial: Message | None,
    stop_note: str | None,
) -> None:
    """Keeps what there is of the turn as a valid history. The caller starts the next one."""
    db, record = writer.db, writer.record
    unsent.set_checkpoint(db, writer.id, None)
    if outcome.status != "idle":
        last = chain.last_where(db, record.head, "e.kind IN ('user', 'assistant')")
        links = chain.links_from(db, record.head, last.count - 1) if last else []
        for call in unanswered([link.entry for link in links if isinstance(link.entry, Message)]):
            writer.append(stand_in(*call, INTERRUPTED))
    if partial:
        writer.append(partial)
    if outcome.problem:
        writer.append(Note("error", outcome.problem.message))
    elif stop_note:
        writer.append(Note("interrupted", stop_note))
    record.state, writer.session.problem = cast(TurnState, outcome.status), outcome.problem
    if outcome.status != "idle":
        hold(writer)
    outcome.held = writer.session.held
    writer.events.append(events.TurnEnded(writer.id, prompt_id, outcome))


def recover(writer: Writer) -> None:
    """Settles what an earlier daemon left. Nothing is sent again unasked."""
    if writer.record.in_turn:
        partial = unsent.checkpoint(writer.db, writer.id)
        outcome = Outcome(writer.id, "stopped", "")
        end(writer, None, outcome, partial, "Stopped: the daemon ended during this turn.")
    else:
        hold(writer)
