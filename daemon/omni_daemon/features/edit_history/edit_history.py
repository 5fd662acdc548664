"""`omni edit-history`: making a plan for a history, checking it, and applying it."""

from functools import partial
from pathlib import Path

import trio
from msgspec import Struct

from omni_daemon.features.caller import Caller
from omni_daemon.features.chat_files.chat_file import ChatFile
from omni_daemon.features.chat_files.write_back import WriteBack, start_in_file
from omni_daemon.features.edit_history import plans, report, targets
from omni_daemon.features.edit_history.summarise import summarise
from omni_daemon.features.edit_history.targets import Subject
from omni_daemon.features.lookup import find_session, make_current
from omni_daemon.features.registry import operation
from omni_daemon.features.rerun.fork import create_fork, would_collide
from omni_daemon.features.rerun.replay import submit_replay
from omni_daemon.features.send.submit import require_text_size
from omni_daemon.features.sessions.settings import require_same, resolve_settings
from omni_daemon.history.outline import Row, messages_in
from omni_daemon.history.pairing import paired
from omni_daemon.history.replay import Step, afresh, split
from omni_daemon.history.rewrite import rewrite
from omni_daemon.history.rewritten import Rewritten
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.spec import spec_for
from omni_daemon.store import chain, file_effects, replays
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol import paths
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.messages import Message
from omni_protocol.requests.edit_history import (
    AdviseSlim,
    Applied,
    ApplyPlan,
    Checked,
    CheckPlan,
    DraftSummary,
    GetPlan,
    Plan,
    Target,
)
from omni_protocol.requests.send import Accepted

# A slim is worth a suggestion if it saves this many tokens, and at least half of the history.
_LARGE_GAIN = 30_000


@operation
async def get_plan(daemon: Daemon, caller: Caller, request: GetPlan) -> Plan:
    if request.target.file is None and not request.fork:
        find_session(daemon, caller, request.target.session).require_no_turn()
    look = partial(plans.written, request=request)
    return await targets.inspect(daemon, caller, request.target, look)


@operation
async def check_plan(daemon: Daemon, caller: Caller, request: CheckPlan) -> Checked:
    look = partial(plans.checked, request=request)
    return await targets.inspect(daemon, caller, request.target, look)


@operation
async def draft_summary(daemon: Daemon, caller: Caller, request: DraftSummary) -> str:
    return await summarise(daemon, caller, request)


@operation
async def advise_slim(daemon: Daemon, caller: Caller, request: AdviseSlim) -> int | None:
    if daemon.config.last_good().slim == "auto":
        return None
    plan = ApplyPlan(target=Target(request.session), plan="slim")
    applied = await targets.inspect(
        daemon, caller, plan.target, lambda s: _carry_out(s, plan).applied
    )
    gain = applied.tokens_before - applied.tokens_after
    return gain if gain >= max(_LARGE_GAIN, applied.tokens_after) else None


class Edit(Struct, kw_only=True):
    """A plan that has been carried out, and not yet stored."""

    result: Rewritten
    applied: Applied
    description: str
    rows: list[Row]
    """The new history, up to its first replayed prompt."""
    steps: list[Step]
    """The rest of it. This is empty unless the plan replays a prompt."""


def _carry_out(subject: Subject, request: ApplyPlan) -> Edit:
    parsed = subject.parse(request.plan, request.target)
    if not parsed.has_commands:
        raise OmniError("usage", "The plan has no commands.", "To drop all, say so: `drop 0-N`.")
    slimmer = subject.slimmer() if parsed.slim_line else None
    result = rewrite(subject.rows, parsed, request.texts, subject.load, request.inputs, slimmer)
    applied = report.applied(subject, parsed, result, request.dry_run)
    applied.turns = len(result.replayed)
    messages = messages_in(subject.rows)
    replayed = (messages[step.index] for step in parsed.steps if step.verb == "replay")
    if any(subject.changed_files(subject.message(row)) for row in replayed if row.calls):
        applied.notices.append(
            "The old replies changed files, and the replay works on those files as they are now. "
            "`omni rerun --replay --files` takes them back first."
        )
    rows, steps = split(result)
    description = report.for_the_log(subject, parsed, result)
    return Edit(result=result, applied=applied, description=description, rows=rows, steps=steps)


@operation
async def edit_history(daemon: Daemon, caller: Caller, request: ApplyPlan) -> Applied:
    for text in request.texts.values():
        require_text_size(text)
    if request.target.file is not None and request.fork:
        raise OmniError("usage", "A chat file cannot be forked.", "Copy it, or `omni import` it.")
    if request.target.file is None and not request.fork:
        source = find_session(daemon, caller, request.target.session)
        require_same(source, request.settings, caller.cwd, "--fork")
    if request.dry_run:
        return await targets.inspect(
            daemon, caller, request.target, lambda s: _carry_out(s, request).applied
        )
    if request.target.file is not None:
        file = await targets.existing_file(caller, request.target.file)
        return await _apply_to_file(daemon, caller, file, request)
    return await _apply_to_session(daemon, caller, request)


async def _apply_to_file(
    daemon: Daemon, caller: Caller, file: ChatFile, request: ApplyPlan
) -> Applied:
    def prepare(db: Db) -> tuple[Edit, list[Message]]:
        edit = _carry_out(targets.of_file(db, file), request)
        entries = map(edit.result.load, edit.rows)
        return edit, paired([entry for entry in entries if isinstance(entry, Message)])[0]

    edit, messages = await daemon.database.read(prepare)
    applied, replaces = edit.applied, edit.result.replaces
    if edit.steps:
        # The prompts keep their ids, so that their records in the file stay as they are.
        kept = [step.entry for step in edit.steps if isinstance(step.entry, Message)]
        write_back = WriteBack(
            daemon=daemon, file=file, start=messages, kept=kept, replaces=replaces
        )
        env = caller.required_env(daemon, None)

        def begin(writer: Writer) -> Accepted:
            writer.begin_revision("replay", edit.description, caller.client)
            return submit_replay(
                daemon, caller, writer, edit.steps, env=env, timeout=request.timeout
            )

        applied.replay = await start_in_file(
            daemon, caller, write_back, request.settings, begin, follow=request.follow
        )
    elif applied.changed:
        backups = Path(paths.backup_folder())
        backup = await trio.to_thread.run_sync(file.write, messages, backups, replaces)
        applied.backup = str(backup) if backup else None
    return applied


async def _apply_to_session(daemon: Daemon, caller: Caller, request: ApplyPlan) -> Applied:
    source = find_session(daemon, caller, request.target.session)
    resolved = resolve_settings(daemon, caller, request.settings, source) if request.fork else None
    config, env = daemon.config.last_good(), caller.env_for(daemon, source.session.id)

    def apply(transaction: Transaction) -> Applied:
        if resolved:
            writer = create_fork(transaction, source, resolved, caller.client)
        else:
            writer = transaction.open(source.session.id)
            writer.record.require_no_turn()
        edit = _carry_out(targets.of_session(writer.db, config, writer.record), request)
        if writer.session.replay:
            edit.applied.notices.append(
                "A replay is unfinished, and this edit does not reach the prompts and messages "
                f"that it has yet to add. `omni retry {writer.id}` goes on with it."
            )
        if edit.applied.changed:
            _store(writer, edit, caller.client)
        if edit.steps:
            replays.require_none(writer)
            if resolved:
                _require_no_collision(source, writer)
            edit.applied.replay = submit_replay(
                daemon, caller, writer, afresh(edit.steps), env=env, timeout=request.timeout
            )
        make_current(caller, writer)
        return edit.applied

    applied = await daemon.transact(apply, follower=caller.listener if request.follow else None)
    applied.notices += resolved.notices if resolved else []
    edited = resolved or source
    empty = spec_for(config, edited.session, edited.system, {}).derive([])
    room = empty.recipient.room(empty.window)
    if applied.changed and applied.tokens_after > room:
        applied.notices.append(
            f"About {applied.tokens_after - room:,} tokens do not fit the model, so old tool "
            "outputs are masked, and the oldest turns are left out if that is not enough. "
            "`omni context` shows what remains."
        )
    return applied


def _require_no_collision(source: StoredSession, fork: Writer) -> None:
    if would_collide(source, fork.session):
        source_id = source.session.id
        hint = Hint("Stop it with ", Suggestion("interrupt", source_id), ", or wait for it.")
        message = f"Session {source_id} is still running in {source.session.cwd}."
        raise OmniError("conflict", message, hint)


def _store(writer: Writer, edit: Edit, actor: str) -> None:
    result = edit.result
    shared = min(result.shared, len(edit.rows))
    rows = edit.rows[shared:]
    made = (chain.pack(result.made[row.key], row) for row in rows if row.key in result.made)
    chain.add_packed(writer.db, made)
    file_effects.carry_over(writer.db, result.replaces)
    base = chain.at_depth(writer.db, writer.record.head, shared)
    writer.begin_revision("replay" if edit.steps else "edit", edit.description, actor)
    writer.rewrite(base.id if base else None, rows, edit.description)
