"""Gives a running Claude Code another history: it cuts its own, and is fed the rest."""

from collections.abc import Iterable, Sequence
from itertools import chain

from omni_daemon.engines.claude import controls
from omni_daemon.engines.claude.feeding import Feed, feeds_for, line_ids
from omni_daemon.engines.claude.listener import Listener
from omni_daemon.engines.claude.memory import Rewind, reasoning_efforts
from omni_daemon.engines.claude.records import held, hook_text
from omni_protocol.messages import Message, Part

# Each message that is fed costs a round trip, so a restart is quicker for a longer tail.
_MOST_FED = 50
_MOST_FED_TO_KEEP_JOBS = 400


async def reload(
    listener: Listener, context: Sequence[Message], *, model: str | None, can_rewind: bool
) -> bool:
    """Says whether it worked. `model` is the full name of the one that runs, if that is known."""
    turns, jobs = listener.turns, listener.jobs
    rewind = turns.memory.plan(context, model)
    if not rewind or (rewind.cut and not can_rewind) or not _is_worth_it(listener, rewind, context):
        return False
    # To miss the provider's cache once is better than to give up work that no new engine takes on.
    is_exact = all(job.kind == "command" or job.timer for job in jobs.running)
    cut = rewind.cut
    pending = turns.pending if cut is None or cut.pending is None else cut.pending
    feeds = feeds_for(rewind.tail, rewind.kept_lines | line_ids(pending), is_exact=is_exact)
    if feeds is None or (is_exact and _loses_start_text(rewind, context, pending)):
        return False
    if cut:
        if not await controls.rewind(listener.client, cut.uuid, turns.memory.newest_user_line):
            turns.memory.can_cut_replies = False  # An older version cuts only at a user's line.
            return cut.is_reply and await reload(listener, context, model=model, can_rewind=True)
        turns.memory.rewind(rewind.keep, cut)
    carried = line_ids(part for message in rewind.tail for part in message.parts)
    turns.rewound(part for part in pending if not line_ids([part]) & carried)
    if not await _feed(listener, feeds, is_exact):
        return False
    turns.tracker.rewind(context)
    listener.stale_files.rewound([*rewind.removed, *rewind.tail], context)
    return True


def _is_worth_it(listener: Listener, rewind: Rewind, context: Sequence[Message]) -> bool:
    tracker = listener.turns.tracker
    if listener.jobs.has_agent_of(rewind.removed):
        return False  # The rewind would end it, while a retired engine keeps it.
    if listener.jobs.running:
        return len(rewind.tail) <= _MOST_FED_TO_KEEP_JOBS
    # A rewind leaves the worktree and the mode, while a new engine takes the history's.
    has_moved = bool(rewind.removed) or any(message.calls for message in rewind.tail)
    if (has_moved and not tracker.agrees_with(context)) or len(rewind.tail) > _MOST_FED:
        return False
    effort = listener.launch.thinking or tracker.state.effort.get("effort")
    return not rewind.tail or reasoning_efforts(context, rewind.tail) <= {effort}


def _loses_start_text(rewind: Rewind, context: Sequence[Message], pending: Iterable[Part]) -> bool:
    """Only a new process runs the SessionStart hooks again, whose text a slim or an edit drops."""
    removed = (part for message in rewind.removed for part in message.parts)
    staying = chain(pending, (part for message in context for part in message.parts))
    return any(map(_is_start_text, removed)) and not any(map(_is_start_text, staying))


def _is_start_text(part: Part) -> bool:
    match line := held(part, "line"):
        case {"attachment": {"hookEvent": "SessionStart"}}:
            return bool(hook_text(line))
    return False


async def _feed(listener: Listener, feeds: Sequence[Feed], is_exact: bool) -> bool:
    for feed in feeds:
        if (uuid := await controls.feed(listener.client, feed, is_exact=is_exact)) is None:
            return False
        listener.turns.fed(uuid, feed.message)
    return True
