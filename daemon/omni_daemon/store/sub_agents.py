"""Sub-agents and their own messages, which are in no history and no context."""

from collections.abc import Iterable
from typing import Any

from omni_daemon.store.codec import Codec
from omni_daemon.store.database import Db
from omni_protocol.messages import Message
from omni_protocol.views import SubAgent

_AGENT = Codec[SubAgent](SubAgent)
_MESSAGE = Codec[Message](Message)


def save(db: Db, session_id: str, agent: SubAgent) -> None:
    query = """INSERT INTO sub_agents VALUES (?, ?, ?)
               ON CONFLICT (session, id) DO UPDATE SET body = excluded.body"""
    db.execute(query, (session_id, agent.id, _AGENT.encode(agent)))


def of_session(db: Db, session_id: str) -> list[SubAgent]:
    query = "SELECT body FROM sub_agents WHERE session = ? ORDER BY rowid"
    rows: Iterable[Any] = db.execute(query, (session_id,))
    return [_AGENT.decode(body) for (body,) in rows]


def add_step(db: Db, session_id: str, agent_id: str, message: Message) -> None:
    row = (session_id, agent_id, _MESSAGE.encode(message))
    db.execute("INSERT INTO sub_agent_steps VALUES (?, ?, ?)", row)


def steps(db: Db, session_id: str, agent_id: str) -> list[Message]:
    query = "SELECT message FROM sub_agent_steps WHERE session = ? AND agent = ? ORDER BY rowid"
    rows: Iterable[Any] = db.execute(query, (session_id, agent_id))
    return [_MESSAGE.decode(body) for (body,) in rows]
