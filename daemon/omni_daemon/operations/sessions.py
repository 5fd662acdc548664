from contextlib import suppress

from omni_daemon.engines import registry
from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.trust import grant_if_offered, require_trust
from omni_daemon.running.service import Service
from omni_daemon.running.settling import Shape, settle
from omni_daemon.running.setups import setup_for
from omni_daemon.store import records, turns
from omni_daemon.store.records import Record
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol.errors import OmniError
from omni_protocol.messages import Note
from omni_protocol.requests.sessions import (
    Archive,
    GetSession,
    IsSession,
    ListEngines,
    Listing,
    ListSessions,
    New,
    Pause,
    Set,
    Settled,
    Unpause,
    Use,
)
from omni_protocol.settings import Settings
from omni_protocol.views import Session


def shape_for(service: Service, caller: Caller, asked: Settings, base: Record | None) -> Shape:
    return settle(service.config.get(), caller.env or {}, asked, base, caller.cwd)


def settled(service: Service, caller: Caller, session: Session, notices: list[str]) -> Settled:
    """With what a person should know before the first send: who pays, and what needs trust."""
    grant_if_offered(caller, session.cwd)
    result = Settled(session, notices)
    if caller.env is not None:
        with suppress(OmniError):  # A session whose engine is gone can still be read.
            setup = setup_for(service.config.get(), session, None, caller.env)
            result.account, result.untrusted = (
                setup.adapter.account(setup.launch),
                setup.untrusted(),
            )
    return result


def change_settings(service: Service, caller: Caller, writer: Writer, asked: Settings) -> list[str]:
    """Returns the notices."""
    if asked == Settings():
        return []
    session = writer.session
    shape = shape_for(service, caller, asked, writer.record)
    new = shape.session
    if asked.name is not None:
        session.name = new.name
    if asked != Settings(name=asked.name):
        writer.record.require_no_turn()
        if (new.engine, new.permissions, new.cwd) != (
            session.engine,
            session.permissions,
            session.cwd,
        ):
            writer.record.grants = []
        if new.engine != session.engine:
            writer.append(Note("settings", f"Moved from {session.engine} to {new.engine}."))
        if (new.engine, new.model) != (session.engine, session.model):
            session.answered_by = None
        session.engine, session.model, session.thinking = new.engine, new.model, new.thinking
        session.permissions, session.cwd, session.window = new.permissions, new.cwd, new.window
        writer.record.system, writer.engine_is_stale = shape.system, True
    return shape.notices


@operation
async def new(service: Service, caller: Caller, request: New) -> Settled:
    shape = shape_for(service, caller, request.settings, None)

    def create(transaction: Transaction) -> None:
        caller.make_current(transaction.create(shape.session, shape.system, caller.client))

    await service.transact(create)
    result = settled(service, caller, shape.session, shape.notices)
    seat = service.runner(shape.session.id).seat
    seat.env = caller.env
    seat.prepare(service.record(shape.session.id))
    return result


@operation
async def list_sessions(service: Service, caller: Caller, request: ListSessions) -> Listing:
    query = (request.archived, request.cwd, request.limit, request.offset)
    is_short = request.limit is not None and request.limit <= 200
    return Listing(*await service.database.read(lambda db: records.listing(db, *query), is_short))


@operation
async def get_session(service: Service, caller: Caller, request: GetSession) -> Session:
    return caller.find(service, request.session, "change" if request.strict else "read").session


@operation
async def is_session(service: Service, caller: Caller, request: IsSession) -> bool:
    return records.exactly(service.database.glance, request.word) is not None


@operation
async def use(service: Service, caller: Caller, request: Use) -> Session:
    session = caller.find(service, request.session).session
    await service.update(session.id, caller.make_current)
    if request.mcp_servers is not None:
        seat = service.runner(session.id).seat
        seat.mcp_servers = request.mcp_servers
        if not seat.hosted:
            seat.prepare(service.record(session.id))
    return session


@operation
async def set_settings(service: Service, caller: Caller, request: Set) -> Settled:
    def change(writer: Writer) -> Settled:
        notices = change_settings(service, caller, writer, request.settings)
        return settled(service, caller, writer.session, notices)

    return await service.update(caller.find(service, request.session).session.id, change)


@operation
async def pause(service: Service, caller: Caller, request: Pause) -> Session:
    def change(writer: Writer) -> Session:
        writer.record.paused, writer.record.archived = True, False
        return writer.session

    return await service.update(caller.find(service, request.session).session.id, change)


@operation
async def unpause(service: Service, caller: Caller, request: Unpause) -> Session:
    session_id = caller.find(service, request.session).session.id
    env = caller.required_env(service, session_id)

    def change(writer: Writer) -> Session:
        if writer.session.queued:
            require_trust(service, caller, writer.session, env)
        writer.record.paused = writer.record.archived = False
        turns.release(writer, env)
        return writer.session

    return await service.update(session_id, change)


@operation
async def archive(service: Service, caller: Caller, request: Archive) -> Session:
    def change(writer: Writer) -> Session:
        writer.record.require_no_turn()
        turns.hold(writer)
        writer.record.archived = writer.engine_is_stale = True
        writer.record.paused = False
        return writer.session

    return await service.update(caller.find(service, request.session).session.id, change)


@operation
async def list_engines(service: Service, caller: Caller, request: ListEngines) -> list[str]:
    return registry.names(service.config.get())
