from pathlib import Path

import trio
from msgspec.structs import replace

from omni_daemon.formats.chat_file import ChatFile
from omni_daemon.history import plan
from omni_daemon.history.changes import two_ends
from omni_daemon.history.context import Link
from omni_daemon.history.outline import context_tokens, messages_in
from omni_daemon.history.pairing import paired
from omni_daemon.history.rewrite import Rewritten, rewrite
from omni_daemon.operations import operation, subjects
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.prompts import require_text_size
from omni_daemon.operations.sessions import shape_for
from omni_daemon.operations.subjects import Subject
from omni_daemon.running.aside import ask_aside
from omni_daemon.running.service import Service
from omni_daemon.running.setups import setup_for
from omni_daemon.store import chain
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol import paths
from omni_protocol.errors import OmniError
from omni_protocol.requests.plans import (
    Applied,
    ApplyPlan,
    Checked,
    CheckPlan,
    DraftSummary,
    Editable,
    GetPlan,
    Plan,
)
from omni_protocol.settings import Settings

_PREVIOUS_CHARACTERS = 4000
_SUMMARISE = (
    "Summarise the conversation above so that the summary can take its place. Keep decisions, "
    "facts, file names and open questions. Use no tools, and reply with the summary alone."
)


@operation
async def get_plan(service: Service, caller: Caller, request: GetPlan) -> Plan:
    if request.target.file is None and not request.fork:
        caller.find(service, request.target.session).require_no_turn()

    def render(subject: Subject) -> Plan:
        version = subject.target.version or ""
        return Plan(subject.target, plan.render(subject.rows, version, request.trim_over))

    return await subjects.inspect(service, caller, request.target, render)


@operation
async def check_plan(service: Service, caller: Caller, request: CheckPlan) -> Checked:
    def check(subject: Subject) -> Checked:
        parsed = subject.parse(request.plan, request.target.version)
        messages = messages_in(subject.rows)
        edits = []
        for step in parsed.steps:
            if step.verb == "edit":
                before = subject.load(messages[step.index - 1]) if step.index else None
                context = f"[{before.role}] {before.text}" if before else ""
                text = subject.load(messages[step.index]).own_text
                edits.append(
                    Editable(step.index, step.role, text, two_ends(context, _PREVIOUS_CHARACTERS))
                )
        version = request.target.version or plan.version_in(request.plan) or subject.target.version
        return Checked(
            replace(subject.target, version=version), not parsed.steps, edits, parsed.squashes()
        )

    return await subjects.inspect(service, caller, request.target, check)


@operation
async def draft_summary(service: Service, caller: Caller, request: DraftSummary) -> str:
    def gather(subject: Subject) -> list[Link]:
        messages = messages_in(subject.rows)
        if not all(0 <= index < len(messages) for index in request.indexes):
            raise OmniError("not_found", "An index is out of range.")
        return [Link(subject.load(messages[index]), False, index + 1) for index in request.indexes]

    links = await subjects.inspect(service, caller, request.target, gather)
    source = None if request.target.file else caller.find(service, request.target.session)
    shape = shape_for(service, caller, Settings(), source)
    env = caller.required_env(service, source.session.id if source else None)
    setup = setup_for(service.config.get(), shape.session, None, env)
    with caller.while_present():
        return (await ask_aside(service, setup, links, _SUMMARISE))[0]


def _carry_out(subject: Subject, request: ApplyPlan) -> tuple[Rewritten, Applied]:
    parsed = subject.parse(request.plan, request.target.version)
    if not parsed.steps:
        raise OmniError("usage", "The plan has no commands.", "To drop all, say so: `drop 0-N`.")
    result = rewrite(subject.rows, parsed, request.texts, subject.load)
    messages = messages_in(subject.rows)
    fates = result.fates.items() if request.dry_run else ()
    return result, Applied(
        session=subject.target.session,
        changed=bool(result.fates),
        summary=result.summary,
        tokens_before=context_tokens(subject.rows),
        tokens_after=context_tokens(result.rows),
        changes=[f"{fate} {i} [{messages[i].kind}] {messages[i].preview}" for i, fate in fates],
        notices=parsed.notices + result.notices,
    )


@operation
async def apply_plan(service: Service, caller: Caller, request: ApplyPlan) -> Applied:
    for text in request.texts.values():
        require_text_size(text)
    if request.target.file is not None and request.fork:
        raise OmniError("usage", "A chat file cannot be forked.", "Copy it, or `omni import` it.")
    if request.dry_run:
        return await subjects.inspect(
            service, caller, request.target, lambda s: _carry_out(s, request)[1]
        )
    if request.target.file is not None:
        file = await subjects.existing_file(caller, request.target.file)
        return await trio.to_thread.run_sync(_apply_to_file, file, request)
    return await _apply_to_session(service, caller, request)


def _apply_to_file(file: ChatFile, request: ApplyPlan) -> Applied:
    result, applied = _carry_out(subjects.of_file(file), request)
    if applied.changed:
        messages = [result.made.get(row.key) or file.messages[row.key] for row in result.rows]
        backup = file.write(paired(messages)[0], Path(paths.backup_folder()), result.replaces)
        applied.backup = str(backup) if backup else None
    return applied


async def _apply_to_session(service: Service, caller: Caller, request: ApplyPlan) -> Applied:
    source = caller.find(service, request.target.session)
    shape = shape_for(service, caller, Settings(), source) if request.fork else None

    def apply(transaction: Transaction) -> Applied:
        if shape:
            summary = f"fork of {source.session.id}"
            writer = transaction.create(
                shape.session, shape.system, caller.client, summary, source, None, source.head
            )
            writer.session.title = source.session.title
        else:
            writer = transaction.open(source.session.id)
            writer.record.require_no_turn()
        result, applied = _carry_out(subjects.of_session(writer.db, writer.record), request)
        if applied.changed:
            _store(writer, result, caller.client)
        caller.make_current(writer)
        return applied

    applied = await service.transact(apply)
    window = setup_for(service.config.last_good(), source.session, None, {}).window
    if applied.changed and applied.tokens_after > window:
        applied.notices.append(
            f"About {applied.tokens_after - window:,} tokens no longer fit the model, so the "
            "oldest turns are left out. `omni context` shows what remains."
        )
    return applied


def _store(writer: Writer, result: Rewritten, actor: str) -> None:
    rows = result.rows[result.shared :]
    for row in rows:
        if row.key in result.made:
            row.key = chain.add_entry(writer.db, result.made[row.key]).key
    base = chain.at_depth(writer.db, writer.record.head, result.shared)
    writer.begin_revision("edit", result.summary, actor)
    writer.rewrite(base.id if base else None, rows, result.summary)
