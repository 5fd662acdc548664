"""How a turn starts and ends in the store. Every step is inside the caller's transaction."""

import os
import time
from collections.abc import Callable, Container, Mapping, Sequence
from typing import cast

from msgspec.structs import replace

from omni_daemon.history.expansions import with_expansions
from omni_daemon.history.outline import Row
from omni_daemon.history.pairing import INTERRUPTED, UNKNOWN, placeholder, unanswered
from omni_daemon.store import (
    attempts,
    chain,
    checkpoints,
    drafts,
    jobs,
    queues,
    replays,
    revisions,
    transcripts,
)
from omni_daemon.store.database import Db
from omni_daemon.store.effects import EngineOutOfSync, LimitTime, StartTurn, UseEnvironment
from omni_daemon.store.queues import QueuedMessage
from omni_daemon.store.sessions import TurnState
from omni_daemon.store.stretches import TITLE_WIDTH
from omni_daemon.store.writer import Writer
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.messages import (
    Clear,
    Compaction,
    Message,
    Note,
    Part,
    Text,
    command_note,
    first_line,
)
from omni_protocol.views import Outcome

# /new and /reset are Claude Code's and Codex's other names for it.
_CLEAR_COMMANDS = ("/clear", "/new", "/reset")
_GO_ON = "Continue from where you stopped."
_BLOCKED = "A hook blocked a message."
_NOT_SAID = "('note', 'aside', 'cut', 'repair', 'slim')"


def submit(
    writer: Writer,
    prompt: Message,
    actor: str,
    env: Mapping[str, str] | None,
    timeout: float | None = None,
) -> bool:
    """Starts the prompt's turn, or queues it. Returns whether it was queued.

    With no environment to run in, it is held for the client that releases it.
    """
    writer.record.archived = False
    if env is not None:
        writer.effects.append(UseEnvironment(message_id=prompt.id, env=env))
    limit_time(writer, prompt, timeout)
    if env is None or writer.record.must_queue:
        queues.enqueue(writer.db, writer.id, actor, prompt, held=env is None)
        writer.queue_changed()
        return True
    _start_own(writer, prompt, actor)
    return False


def limit_time(writer: Writer, prompt: Message, seconds: float | None) -> None:
    if seconds is not None:
        writer.effects.append(LimitTime(message_id=prompt.id, seconds=seconds))


def start_next(writer: Writer) -> None:
    """Takes from the queue until a turn is running or nothing may go."""
    finish_replay(writer)
    if not writer.session.queued:
        return
    is_replay_held = False
    for waiting in queues.of_session(writer.db, writer.id):
        if writer.record.must_queue:
            break
        # No prompt of a replay may overtake an earlier one.
        if waiting.is_replayed and (is_replay_held := is_replay_held or waiting.held):
            queues.update(writer.db, replace(waiting, held=True))
        elif not waiting.held:
            queues.dequeue(writer.db, waiting)
            if waiting.is_replayed:
                _start_replayed(writer, waiting)
            else:
                _start_own(writer, waiting.message, waiting.actor)
            writer.queue_changed()
    if is_replay_held:
        writer.queue_changed()
    finish_replay(writer)


def finish_replay(writer: Writer) -> None:
    """Ends a replay that has neither a prompt to send nor a turn to go on with."""
    record = writer.record
    is_between_turns = writer.session.replay and not (record.in_turn or record.lent)
    if is_between_turns and (record.state == "idle" or not is_unfinished(writer)):
        replays.finish(writer)


def hold(writer: Writer) -> None:
    if writer.session.queued:
        queues.set_held(writer.db, writer.id, True)
        writer.queue_changed()


def hold_one(writer: Writer, message_id: str) -> None:
    """Does nothing if the message has left the queue."""
    for waiting in queues.of_session(writer.db, writer.id):
        if waiting.message.id == message_id:
            queues.update(writer.db, replace(waiting, held=True))
            writer.queue_changed()


def release(writer: Writer, env: Mapping[str, str]) -> None:
    """Lets the held messages go, in the environment of whoever releases them."""
    if writer.session.held:
        writer.effects += [
            UseEnvironment(message_id=waiting.message.id, env=env)
            for waiting in queues.of_session(writer.db, writer.id)
            if waiting.held
        ]
        queues.set_held(writer.db, writer.id, False)
        writer.queue_changed()
    start_next(writer)


def release_some(writer: Writer, env: Mapping[str, str], message_ids: Container[str]) -> None:
    """As `release`, but the other messages stay held."""
    for waiting in queues.of_session(writer.db, writer.id):
        if waiting.held and waiting.message.id in message_ids:
            writer.effects.append(UseEnvironment(message_id=waiting.message.id, env=env))
            queues.update(writer.db, replace(waiting, held=False))
    writer.queue_changed()
    start_next(writer)


def _start_own(writer: Writer, prompt: Message, actor: str) -> None:
    """Starts a turn that is a step of its own for undo."""
    replays.finish(writer)  # A new prompt takes the place of a retry of the replay's last turn.
    if _is_clear(prompt):
        writer.begin_revision("clear", "/clear", actor)
    else:
        writer.begin_revision("turn", first_line(prompt.own_text, TITLE_WIDTH), actor, prompt.id)
    _start(writer, prompt)


def _start_replayed(writer: Writer, waiting: QueuedMessage) -> None:
    progress, prompt = replays.advance(writer, waiting), waiting.message
    _start(writer, replace(prompt, time=time.time()))
    line = first_line(prompt.own_text, TITLE_WIDTH)
    text = f"replaying {progress.turn} of {progress.turns}: {line}"
    writer.events.append(events.Activity(writer.id, text))


def _begin_going_on(writer: Writer, prompt: Message, actor: str) -> None:
    """Going on with a turn is a step for undo, unless the turn is part of a replay."""
    if not replays.is_current(writer):
        writer.begin_revision("turn", first_line(prompt.own_text, TITLE_WIDTH), actor, prompt.id)


def _is_clear(prompt: Message) -> bool:
    is_typed = not prompt.literal and len(prompt.parts) == 1
    return is_typed and prompt.own_text.strip() in _CLEAR_COMMANDS


def _start(writer: Writer, prompt: Message) -> None:
    text = prompt.own_text
    if _is_clear(prompt):
        _clear(writer, prompt)
        return
    # A fork's prompt is made before its worktree, and must still follow the notice of the move.
    prompt = replace(prompt, time=max(prompt.time, writer.session.moved_at or 0), steer=False)
    if notice := jobs.take_untold(writer):
        writer.append(notice)
    history = chain.context_key(writer.db, writer.record.head)
    mark_running(writer, prompt, history)
    writer.append(prompt)
    if not writer.session.title or writer.session.title.startswith("/"):
        writer.session.title = first_line(text, TITLE_WIDTH)


def _clear(writer: Writer, prompt: Message) -> None:
    """Clients see /clear as a turn that ends at once. No engine takes part in it."""
    turn_id, following = _new_turn_id(), replays.next_prompt(writer)
    writer.events.append(events.TurnStarted(writer.id, prompt.id, turn_id))
    writer.append(Clear())
    writer.session.title = ""
    outcome = Outcome(session=writer.id, status="idle", reply="")
    writer.events.append(events.TurnEnded(writer.id, prompt.id, outcome, turn_id, following))
    writer.record.state = "idle"
    writer.session.problem = writer.session.context_tokens = None
    writer.effects.append(EngineOutOfSync())


def _new_turn_id() -> str:
    return "t" + os.urandom(6).hex()


def mark_running(writer: Writer, prompt: Message | None, history: chain.Head) -> None:
    record, turn_id = writer.record, _new_turn_id()
    record.state, record.archived = "running", False
    writer.session.turn, writer.session.problem, writer.session.resets_at = turn_id, None, None
    writer.events.append(events.TurnStarted(writer.id, prompt.id if prompt else None, turn_id))
    writer.effects.append(
        StartTurn(turn_id=turn_id, prompt=prompt, history=history, revision=record.position)
    )


def start_unprompted(writer: Writer) -> None:
    writer.begin_revision("turn", "background work finished", "engine")
    mark_running(writer, None, chain.context_key(writer.db, writer.record.head))


def is_unfinished(writer: Writer) -> bool:
    """Also true once an edit has left a prompt or a tool result at the end."""
    last = chain.last_where(writer.db, writer.record.head, f"e.kind NOT IN {_NOT_SAID}")
    if last is None:
        return False
    problem = writer.session.problem
    was_refused = problem is not None and problem.kind == "forbidden"  # That turn never began.
    was_cut_off = writer.record.state != "idle" and not was_refused
    return was_cut_off or chain.kind_of(writer.db, last) in ("user", "tool")


def has_turn_to_finish(writer: Writer) -> bool:
    """An edit ends a stopped turn, unless it is a replay's last and messages wait behind it."""
    return is_unfinished(writer) or bool(writer.session.replay and not replays.waiting(writer))


def require_more_to_do(writer: Writer) -> None:
    """Refuses a retry that has neither a turn to finish nor a queue to release."""
    if writer.record.awaits_reset:
        return
    writer.record.require_no_turn()
    if not has_turn_to_finish(writer) and not writer.session.held:
        hint = f"`omni rerun {writer.id} last-user --no-edit` asks again in a fork."
        raise OmniError("conflict", f"Session {writer.id} has no unfinished turn.", hint)


def resume(writer: Writer, actor: str) -> Message:
    """Goes on with an unfinished turn, and returns the prompt that its engine is given."""
    if (unanswered_prompt := _unanswered_prompt(writer.db, writer.record.head)) is None:
        prompt = continuation()
        _begin_going_on(writer, prompt, actor)
        _start(writer, prompt)
        return prompt
    prompt, history = unanswered_prompt
    if revisions.get(writer.db, writer.id, writer.record.latest).prompt != prompt.id:
        _begin_going_on(writer, prompt, actor)
    mark_running(writer, prompt, history)
    return prompt


def _unanswered_prompt(db: Db, head: chain.Head) -> tuple[Message, chain.Head] | None:
    """The prompt at the end of the history, if there is one, and the context key before it."""
    if (node := chain.at_index(db, head, chain.message_count(db, head) - 1)) is None:
        return None
    last, since = chain.get_message(db, node.entry), chain.outline(db, head, node.count - 1)
    if last.role != "user" or any(row.kind == "compaction" for row in since):
        return None
    return last, chain.context_key(db, node.parent)


def continuation() -> Message:
    # Not every engine can go on with no prompt, and to some a trailing reply means "prefill".
    return Message("user", (Text(_GO_ON),), synthetic=True)


def turn_into_note(writer: Writer, prompt: Message, output: str) -> None:
    """Takes a slash command that the engine ran itself out of the model's history."""
    _remove(writer, prompt)
    writer.append(command_note(prompt.text, output))


def withdraw(writer: Writer, prompt: Message) -> None:
    """Moves a prompt that a hook blocked to the draft, which no model is given."""
    _remove(writer, prompt)
    revisions.set_summary(writer.db, writer.id, prompt.id, _BLOCKED)
    if writer.session.title == first_line(prompt.own_text, TITLE_WIDTH):
        writer.session.title = ""
    if not prompt.synthetic:
        texts = dict.fromkeys((drafts.get(writer.db, writer.id), prompt.own_text))
        writer.set_draft("\n\n".join(filter(None, texts)), by="")
        writer.give_back_attachments([prompt])


def tell_before(writer: Writer, prompt: Message) -> chain.Head:
    """Puts what the model has not been told before a running turn's prompt.

    Returns the context key of what then comes before the prompt.
    """
    db = writer.db
    node = chain.with_id(db, writer.record.head, prompt.id)
    assert node, "a running turn's prompt is in its history"
    if notice := jobs.take_untold(writer):
        rows = [chain.add_entry(db, notice), *_rows_from(writer, node)]
        writer.rechain(node.parent, rows, "a notice for the model was added")
        node = chain.with_id(db, writer.record.head, prompt.id) or node
    return chain.context_key(db, node.parent)


def expand(writer: Writer, prompt_id: str, parts: Sequence[Part]) -> None:
    """Adds to a running turn's prompt what the engine has made of its `@file` or its command."""
    change_prompt(writer, prompt_id, lambda prompt: with_expansions(prompt, parts))


def change_prompt(writer: Writer, prompt_id: str, change: Callable[[Message], Message]) -> None:
    """Puts a changed copy, with the same id, in the place of a prompt that has no reply yet."""
    db, head = writer.db, writer.record.head
    if (node := chain.with_id(db, head, prompt_id)) is None:
        return

    def changed(message: Message) -> Message:
        return change(message) if message.id == prompt_id else message

    def successor(row: Row) -> Row:
        new = old = chain.get_entry(db, row.key)
        if isinstance(old, Message):
            new = changed(old)
        elif isinstance(old, Compaction):  # One at the start of a turn keeps the prompt.
            new = Compaction(tuple(map(changed, old.replacement)))
        return row if new == old else replace(chain.add_entry(db, new), intact=row.intact)

    writer.rechain(node.parent, [successor(row) for row in _rows_from(writer, node)], "")


def _rows_from(writer: Writer, node: chain.Node) -> list[Row]:
    """Returns the history from this message on. An outline from index 0 starts before it."""
    rows = chain.outline(writer.db, writer.record.head, node.count - 1)
    return rows[[row.key for row in rows].index(node.entry) :]


def _remove(writer: Writer, prompt: Message) -> None:
    if node := chain.with_id(writer.db, writer.record.head, prompt.id):
        writer.rechain(node.parent, _rows_from(writer, node)[1:], "")


def refused_request(db: Db, head: chain.Head) -> tuple[chain.Head, Message | None]:
    """Returns the history and the prompt of a running turn's last request.

    The prompt is None if the model had begun to answer it.
    """
    prompt, history = _unanswered_prompt(db, head) or (None, head)
    return history, prompt


def repair(writer: Writer, note: Note) -> tuple[Message, chain.Head]:
    """Stores a repair or a slim, so that a running turn can go on with the changed context.

    Returns the prompt to send now, and the context key of what comes before it.
    """
    db = writer.db
    if unanswered_prompt := _unanswered_prompt(db, writer.record.head):
        prompt = unanswered_prompt[0]
        node = chain.with_id(db, writer.record.head, prompt.id)
        assert node
        # A cut that was made for the refused request is made anew.
        rest = (row for row in _rows_from(writer, node) if row.kind != "cut")
        writer.rechain(node.parent, [row := chain.add_entry(db, note), *rest], "")
        shown = transcripts.shown_note(note, node.count - 1)
        writer.events.append(events.NoteAdded(writer.id, shown))
        stored = chain.last_where(db, writer.record.head, f"e.id = {row.key}")
        return prompt, stored.id if stored else None
    writer.append(note)
    prompt, history = continuation(), writer.record.head
    _begin_going_on(writer, prompt, "omni")
    writer.append(prompt)
    return prompt, history


def close_open_calls(writer: Writer, text: str = INTERRUPTED) -> None:
    """Gives a result to each call of the last reply that has none."""
    db, head = writer.db, writer.record.head
    last = chain.last_where(db, head, "e.kind IN ('user', 'assistant')")
    links = chain.entries_from(db, head, last.count - 1) if last else []
    for call in unanswered([link.entry for link in links if isinstance(link.entry, Message)]):
        writer.append(placeholder(*call, text))


def keep_partial(writer: Writer, partial: Message | None) -> None:
    """Makes a valid history of a turn whose engine was stopped, and that will go on."""
    checkpoints.clear(writer.db, writer.id)
    close_open_calls(writer)
    if partial:
        writer.append(partial)


def end(
    writer: Writer,
    prompt_id: str | None,
    outcome: Outcome,
    partial: Message | None,
    stop_note: str | None,
    *,
    holds_queue: bool = True,
) -> None:
    """Keeps what there is of the turn as a valid history. The caller starts the next one."""
    db, record = writer.db, writer.record
    checkpoints.clear(db, writer.id)
    if outcome.status != "idle":
        close_open_calls(writer)
    if partial:
        writer.append(partial)
    if outcome.problem:
        writer.append(Note("error", outcome.problem.message))
        writer.session.resets_at = outcome.problem.resets_at
    elif stop_note:
        writer.append(Note("interrupted", stop_note))
    record.state, writer.session.problem = cast(TurnState, outcome.status), outcome.problem
    if outcome.status != "idle" and holds_queue:
        hold(writer)
    outcome.held = writer.session.held
    outcome.replay = None if outcome.status == "idle" else writer.session.replay
    following = replays.next_prompt(writer)
    attempts.add_turn(writer, outcome, is_last=not replays.waiting(writer))
    writer.events.append(
        events.TurnEnded(writer.id, prompt_id, outcome, writer.session.turn, following)
    )
    writer.session.turn = None


def recover(writer: Writer) -> None:
    """Ends what an earlier daemon left running. Nothing is sent again unasked."""
    if writer.record.in_turn:
        partial = checkpoints.get(writer.db, writer.id)
        # A tool may have finished unheard, and the model must not take it for safe to run again.
        close_open_calls(writer, UNKNOWN)
        outcome = Outcome(session=writer.id, status="stopped", reply="")
        end(writer, None, outcome, partial, "Stopped: the daemon ended during this turn.")
    else:
        hold(writer)
    jobs.lose_all(writer)
