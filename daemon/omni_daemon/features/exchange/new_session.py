"""Creating the session for a conversation that was read from a file."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from omni_daemon.engines import registry
from omni_daemon.engines.base import Environment
from omni_daemon.features.exchange import export_log
from omni_daemon.features.exchange.worker.jobs import Reading
from omni_daemon.formats.omni import About
from omni_daemon.history.outline import Row
from omni_daemon.runtime.settings import Resolved, resolve
from omni_daemon.store import queues, sessions
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Transaction, Writer
from omni_daemon.system.config import Config
from omni_protocol.messages import first_line
from omni_protocol.settings import Settings
from omni_protocol.views import Session


def settings_for(
    about: About, asked: Settings, config: Config, env: Environment, cwd: str
) -> Resolved:
    """Resolves the session's settings. The file's may fall back, and it grants no permission."""
    notices = []
    engine, mode = about.engine, about.permissions
    if engine not in (*registry.names(config), "demo"):
        engine = registry.default_name(config, env)
        if about.engine and not asked.engine:
            notices.append(f"There is no engine {about.engine} here, so it uses {engine}.")
    if mode not in ("read-only", "ask"):
        if not asked.permissions:
            notices.append(f"A file grants no permissions: it had `{mode}`, and now has `ask`.")
        mode = "ask"
    if about.system and asked.system is None:
        notices.append("It brings a system prompt, which `omni show --all` prints.")
    own_cwd = about.cwd if about.cwd and os.path.isabs(about.cwd) and "\0" not in about.cwd else cwd
    base = Session(
        id="",
        engine=engine or "",
        model=about.model if engine == about.engine else None,
        thinking=about.thinking,
        permissions=mode,
        cwd=os.path.realpath(own_cwd),
    )
    if asked.name is None:
        asked = replace(asked, name=about.name)
    resolved = resolve(
        config, env, asked, StoredSession(session=base, family=0, system=about.system), cwd
    )
    resolved.notices[:0] = notices
    return resolved


def create(
    transaction: Transaction,
    resolved: Resolved,
    reading: Reading,
    rows: Sequence[Row],
    actor: str,
    summary: str,
) -> Writer:
    about, session = reading.about, resolved.session
    if (
        about.name
        and session.name == about.name
        and sessions.by_id_or_name(transaction.db, about.name)
    ):
        resolved.notices.append(f"Another session is named {about.name}, so this one has no name.")
        session.name = None
    writer = transaction.create(session, resolved.system, actor, summary)
    if reading.log:
        export_log.restore(writer, reading.log, rows)
    else:
        writer.extend(rows)
    record = writer.record
    record.state, record.paused, record.archived = about.state, about.paused, about.archived
    session.title, session.parent = first_line(about.title), about.parent
    session.created, session.updated, session.usage = about.created, about.updated, about.usage
    if (session.engine, session.model) == (about.engine, about.model):
        session.answered_by = about.answered_by
    if about.draft:
        writer.set_draft(about.draft, by="")
    for message in about.queue:
        queues.enqueue(writer.db, writer.id, actor, message, held=True)
    writer.queue_changed()
    return writer
