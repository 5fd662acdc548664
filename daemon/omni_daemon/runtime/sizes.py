"""How a stored session's model counts tokens, for whatever shows a size without a context."""

from omni_daemon.engines import registry
from omni_daemon.history.calibration import RECENT_MESSAGES, calibrated
from omni_daemon.history.tokens import Scale
from omni_daemon.store import chain
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_daemon.system.config import Config


def scale_of(db: Db, config: Config, record: StoredSession) -> Scale:
    session = record.session
    recent = chain.entries_from(db, record.head, max(session.message_count - RECENT_MESSAGES, 0))
    table = config.engines.get(session.engine)
    resolved = session.reported_window.model if session.reported_window else None
    model = resolved or session.model or (table.model if table else None)
    return calibrated(recent, registry.kind_of(config, session.engine), model)
