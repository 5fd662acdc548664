"""How a stored session's model counts tokens, for whatever shows a size without a context."""

from omni_daemon.engines import registry
from omni_daemon.history.calibration import RECENT_MESSAGES, calibrated
from omni_daemon.history.tokens import Scale
from omni_daemon.store import chain
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_daemon.system.config import Config

_MOST_KNOWN = 100
# To work one out takes three times as long as to read the page of messages that needs it.
_known: dict[object, Scale] = {}


def scale_of(db: Db, config: Config, record: StoredSession) -> Scale:
    session = record.session
    table = config.engines.get(session.engine)
    resolved = session.reported_window.model if session.reported_window else None
    model = resolved or session.model or (table.model if table else None)
    kind = registry.kind_of(config, session.engine)
    if (scale := _known.get(key := (session.id, record.head, kind, model))) is None:
        if len(_known) >= _MOST_KNOWN:
            _known.clear()
        first = max(session.message_count - RECENT_MESSAGES, 0)
        scale = _known[key] = calibrated(chain.entries_from(db, record.head, first), kind, model)
    return scale
