"""`omni edit-history`: making a plan for a history, checking it, and applying it."""

from functools import partial
from pathlib import Path

from msgspec import Struct

from omni_daemon.features.caller import Caller
from omni_daemon.features.chat_files.chat_file import ChatFile
from omni_daemon.features.edit_history import plans, report, targets
from omni_daemon.features.edit_history.summarise import summarise
from omni_daemon.features.edit_history.targets import Subject
from omni_daemon.features.lookup import find_session, make_current
from omni_daemon.features.registry import operation
from omni_daemon.features.rerun.fork import create_fork
from omni_daemon.features.send.submit import require_text_size
from omni_daemon.features.sessions.settings import resolve_settings
from omni_daemon.history.pairing import paired
from omni_daemon.history.rewrite import rewrite
from omni_daemon.history.rewritten import Rewritten
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.spec import spec_for
from omni_daemon.store import chain
from omni_daemon.store.database import Db
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol import paths
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message
from omni_protocol.requests.edit_history import (
    Applied,
    ApplyPlan,
    Checked,
    CheckPlan,
    DraftSummary,
    GetPlan,
    Plan,
)
from omni_protocol.settings import Settings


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


class Edit(Struct):
    """A plan that has been carried out, and not yet stored."""

    result: Rewritten
    applied: Applied
    description: str


def _carry_out(subject: Subject, request: ApplyPlan) -> Edit:
    parsed = subject.parse(request.plan, request.target)
    if not parsed.has_commands:
        raise OmniError("usage", "The plan has no commands.", "To drop all, say so: `drop 0-N`.")
    result = rewrite(subject.rows, parsed, request.texts, subject.load, request.inputs)
    if result.replayed:
        raise OmniError("unsupported", "A plan cannot replay yet.", "Use `omni rerun`.")
    applied = report.applied(subject, parsed, result, request.dry_run)
    return Edit(result, applied, report.for_the_log(subject, parsed, result))


@operation
async def edit_history(daemon: Daemon, caller: Caller, request: ApplyPlan) -> Applied:
    for text in request.texts.values():
        require_text_size(text)
    if request.target.file is not None and request.fork:
        raise OmniError("usage", "A chat file cannot be forked.", "Copy it, or `omni import` it.")
    if request.dry_run:
        return await targets.inspect(
            daemon, caller, request.target, lambda s: _carry_out(s, request).applied
        )
    if request.target.file is not None:
        file = await targets.existing_file(caller, request.target.file)
        return await daemon.database.read(lambda db: _apply_to_file(db, file, request))
    return await _apply_to_session(daemon, caller, request)


def _apply_to_file(db: Db, file: ChatFile, request: ApplyPlan) -> Applied:
    edit = _carry_out(targets.of_file(db, file), request)
    result, applied = edit.result, edit.applied
    if applied.changed:
        entries = map(result.load, result.rows)
        messages = [entry for entry in entries if isinstance(entry, Message)]
        backup = file.write(paired(messages)[0], Path(paths.backup_folder()), result.replaces)
        applied.backup = str(backup) if backup else None
    return applied


async def _apply_to_session(daemon: Daemon, caller: Caller, request: ApplyPlan) -> Applied:
    source = find_session(daemon, caller, request.target.session)
    resolved = resolve_settings(daemon, caller, Settings(), source) if request.fork else None
    config = daemon.config.last_good()

    def apply(transaction: Transaction) -> Applied:
        if resolved:
            writer = create_fork(transaction, source, resolved, caller.client)
        else:
            writer = transaction.open(source.session.id)
            writer.record.require_no_turn()
        edit = _carry_out(targets.of_session(writer.db, config, writer.record), request)
        if edit.applied.changed:
            _store(writer, edit, caller.client)
        make_current(caller, writer)
        return edit.applied

    applied = await daemon.transact(apply)
    empty = spec_for(config, source.session, source.system, {}).derive([])
    room = empty.recipient.room(empty.window)
    if applied.changed and applied.tokens_after > room:
        applied.notices.append(
            f"About {applied.tokens_after - room:,} tokens no longer fit the model, so the "
            "oldest turns are left out. `omni context` shows what remains."
        )
    return applied


def _store(writer: Writer, edit: Edit, actor: str) -> None:
    result = edit.result
    rows = result.rows[result.shared :]
    for row in rows:
        if row.key in result.made:
            row.key = chain.add_entry(writer.db, result.made[row.key]).key
    base = chain.at_depth(writer.db, writer.record.head, result.shared)
    writer.begin_revision("edit", edit.description, actor)
    writer.rewrite(base.id if base else None, rows, edit.description)
