"""Having the engine draft the summary of a squash."""

import re

from msgspec.structs import replace

from omni_daemon.features.caller import Caller
from omni_daemon.features.edit_history import targets
from omni_daemon.features.edit_history.targets import Subject
from omni_daemon.features.lookup import find_session
from omni_daemon.features.sessions.settings import resolve_settings
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.history.context import ChainEntry
from omni_daemon.history.outline import ROLES, messages_in
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.hub import publish_to
from omni_daemon.runtime.spec import spec_for
from omni_protocol.errors import OmniError
from omni_protocol.events import Activity
from omni_protocol.messages import Note
from omni_protocol.requests.edit_history import (
    DraftSummary,
)
from omni_protocol.settings import Settings

_SUMMARISE = (
    "Summarise the conversation above so that the summary can take its place. Keep decisions, "
    "facts, file names and open questions. Use no tools, and reply with the summary alone."
)
# Some engines do not report that a reply was cut short. Missing closing words then reveal it.
_CLOSE = " Finish with the words END OF SUMMARY"
_CLOSING_WORDS = re.compile(r"[\s*_#]{0,20}END OF SUMMARY\W{0,20}\Z", re.IGNORECASE)


async def summarise(daemon: Daemon, caller: Caller, request: DraftSummary) -> str:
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
