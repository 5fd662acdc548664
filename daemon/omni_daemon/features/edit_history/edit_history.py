"""`omni edit-history`: making a plan for a history, checking it, and applying it."""

import re
from pathlib import Path

import trio
from msgspec.structs import replace

from omni_daemon.features.caller import Caller
from omni_daemon.features.chat_files.chat_file import ChatFile
from omni_daemon.features.edit_history import targets
from omni_daemon.features.edit_history.targets import Subject
from omni_daemon.features.lookup import find_session, make_current
from omni_daemon.features.registry import operation
from omni_daemon.features.rerun.fork import create_fork
from omni_daemon.features.send.submit import require_text_size
from omni_daemon.features.sessions.settings import resolve_settings
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.history import omissions, plan
from omni_daemon.history.changes import two_ends
from omni_daemon.history.context import ChainEntry
from omni_daemon.history.outline import ROLES, context_tokens, messages_in
from omni_daemon.history.pairing import paired
from omni_daemon.history.rewrite import Rewritten, rewrite
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.hub import publish_to
from omni_daemon.runtime.spec import spec_for
from omni_daemon.store import chain
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol import paths
from omni_protocol.errors import OmniError
from omni_protocol.events import Activity
from omni_protocol.messages import Message, Note
from omni_protocol.requests.edit_history import (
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
# Some engines do not report that a reply was cut short. Missing closing words then reveal it.
_CLOSE = " Finish with the words END OF SUMMARY"
_CLOSING_WORDS = re.compile(r"[\s*_#]{0,20}END OF SUMMARY\W{0,20}\Z", re.IGNORECASE)


@operation
async def get_plan(daemon: Daemon, caller: Caller, request: GetPlan) -> Plan:
    if request.target.file is None and not request.fork:
        find_session(daemon, caller, request.target.session).require_no_turn()

    def render(subject: Subject) -> Plan:
        version = subject.target.version or ""
        return Plan(
            subject.target, plan.render(subject.rows, version, request.trim_over, subject.scale())
        )

    return await targets.inspect(daemon, caller, request.target, render)


@operation
async def check_plan(daemon: Daemon, caller: Caller, request: CheckPlan) -> Checked:
    def check(subject: Subject) -> Checked:
        parsed = subject.parse(request.plan, request.target.version)
        messages = messages_in(subject.rows)
        edits = []
        for step in parsed.steps:
            if step.verb == "edit":
                before = subject.message(messages[step.index - 1]) if step.index else None
                context = f"[{before.role}] {before.text}" if before else ""
                text = subject.message(messages[step.index]).own_text
                edits.append(
                    Editable(step.index, step.role, text, two_ends(context, _PREVIOUS_CHARACTERS))
                )
        version = request.target.version or plan.version_in(request.plan) or subject.target.version
        return Checked(
            replace(subject.target, version=version), not parsed.steps, edits, parsed.squashes()
        )

    return await targets.inspect(daemon, caller, request.target, check)


@operation
async def draft_summary(daemon: Daemon, caller: Caller, request: DraftSummary) -> str:
    def gather(subject: Subject) -> list[ChainEntry]:
        messages = messages_in(subject.rows)
        if not all(0 <= index < len(messages) for index in request.indexes):
            raise OmniError("not_found", "An index is out of range.")
        return _entries_to_summarise(subject, request.indexes)

    entries = await targets.inspect(daemon, caller, request.target, gather)
    source = None if request.target.file else find_session(daemon, caller, request.target.session)
    resolved = resolve_settings(daemon, caller, Settings(), source)
    env = caller.required_env(daemon, source.session.id if source else None)
    require_trust(daemon, caller, resolved.session, env)
    spec = spec_for(daemon.config.get(), resolved.session, None, env)
    spec = replace(spec, launch=replace(spec.launch, tools=False))
    payer = source.session.id if source else None
    closing = "" if spec.adapter.reports_cut_replies else _CLOSE

    async def tell(repair: Note) -> None:
        if caller.listener:
            publish_to(caller.listener, Activity(payer or "", repair.text))

    with caller.while_connected():
        summary = await daemon.ask_aside(
            spec, entries, _SUMMARISE + closing, payer=payer, on_repair=tell, may_cut=False
        )
    if closing and not _CLOSING_WORDS.search(summary):
        hint = "Nothing was changed. Try again, or ask for less."
        raise OmniError("provider", "The summary was cut short before its closing words.", hint)
    return _CLOSING_WORDS.sub("", summary)


def _entries_to_summarise(subject: Subject, indexes: list[int]) -> list[ChainEntry]:
    """Returns the messages to summarise, with any compaction that follows one of them.

    The messages before a compaction may not fit the model, so its summary stands in for them.
    """
    messages = messages_in(subject.rows)
    summary_after = {}
    index = -1
    for row in subject.rows:
        if row.kind in ROLES:
            index += 1
        elif row.kind == "compaction":
            summary_after[index] = row
    entries = []
    for index in indexes:
        entries.append(ChainEntry(subject.load(messages[index]), False, index + 1))
        if index in summary_after:
            entries.append(ChainEntry(subject.load(summary_after[index]), False, index + 1))
    return entries


def _carry_out(subject: Subject, request: ApplyPlan) -> tuple[Rewritten, Applied]:
    parsed = subject.parse(request.plan, request.target.version)
    if not parsed.steps:
        raise OmniError("usage", "The plan has no commands.", "To drop all, say so: `drop 0-N`.")
    result = rewrite(subject.rows, parsed, request.texts, subject.load)
    messages = messages_in(subject.rows)
    fates = result.fates.items() if request.dry_run else ()
    notices = parsed.notices + result.notices + _file_notices(subject, result)
    if unlisted := len(omissions.unlisted(parsed, len(messages))):
        notices.insert(0, f"Messages dropped because they are not listed in the plan: {unlisted}.")
    scale = subject.scale()
    return result, Applied(
        session=subject.target.session,
        changed=bool(result.fates),
        summary=result.summary,
        tokens_before=context_tokens(subject.rows, scale),
        tokens_after=context_tokens(result.rows, scale),
        changes=[f"{fate} {i} [{messages[i].kind}] {messages[i].preview}" for i, fate in fates],
        notices=notices,
        unlisted=unlisted,
    )


def _file_notices(subject: Subject, result: Rewritten) -> list[str]:
    """Warns that dropping a tool call leaves the files that it changed as they are."""
    messages = messages_in(subject.rows)
    dropped = (messages[index] for index, fate in result.fates.items() if fate == "dropped")
    notices = []
    for row in dropped:
        if row.kind == "assistant" and row.calls:
            changed = subject.changed_files(subject.message(row))
            if changed:
                return [
                    "You dropped tool calls of a turn that changed files, and those files stay as "
                    "they are. `omni rerun --files` goes back to a message with its files."
                ]
            if changed is None:
                notices = ["Any files that the dropped tool calls changed stay as they are."]
    return notices


@operation
async def edit_history(daemon: Daemon, caller: Caller, request: ApplyPlan) -> Applied:
    for text in request.texts.values():
        require_text_size(text)
    if request.target.file is not None and request.fork:
        raise OmniError("usage", "A chat file cannot be forked.", "Copy it, or `omni import` it.")
    if request.dry_run:
        return await targets.inspect(
            daemon, caller, request.target, lambda s: _carry_out(s, request)[1]
        )
    if request.target.file is not None:
        file = await targets.existing_file(caller, request.target.file)
        return await trio.to_thread.run_sync(_apply_to_file, file, request)
    return await _apply_to_session(daemon, caller, request)


def _apply_to_file(file: ChatFile, request: ApplyPlan) -> Applied:
    result, applied = _carry_out(targets.of_file(file), request)
    if applied.changed:
        entries = (result.made.get(row.key) or file.messages[row.key] for row in result.rows)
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
        result, applied = _carry_out(targets.of_session(writer.db, config, writer.record), request)
        if applied.changed:
            _store(writer, result, caller.client)
        make_current(caller, writer)
        return applied

    applied = await daemon.transact(apply)
    empty = spec_for(config, source.session, source.system, {}).derive([])
    room = empty.recipient.room(empty.window)
    if applied.changed and applied.tokens_after > room:
        applied.notices.append(
            f"About {applied.tokens_after - room:,} tokens no longer fit the model, so the "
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
