from collections import Counter
from functools import partial

import trio

from omni_daemon.exchange import staging
from omni_daemon.history.secret import MARK, Secret, pieces_of
from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.out_of_reach import out_of_reach
from omni_daemon.running.hosted import Hosted
from omni_daemon.running.purging import purge
from omni_daemon.running.service import Service
from omni_daemon.running.sweeping import leftovers_holding
from omni_daemon.store import copies, records, redactions
from omni_daemon.store.erasing import Findings, entries_holding
from omni_daemon.store.writer import Transaction
from omni_protocol.errors import OmniError
from omni_protocol.requests.redact import (
    LEAST_SECRET_BYTES,
    MOST_SECRET_BYTES,
    Holder,
    Redact,
    Redacted,
)

_STOPPED = "Stopped: its engine held a secret that was redacted."


@operation
async def redact(service: Service, caller: Caller, request: Redact) -> Redacted:
    pieces = pieces_of(_checked(request.secret.strip()))
    secret, database, erase = Secret(pieces), service.database, request.erase
    if erase:
        async with staging.ONE_AT_A_TIME:  # Every import from here on leaves it out.
            fingerprints = await database.read(lambda db: redactions.new_fingerprints(db, pieces))
            await database.write(lambda db: redactions.add(db, fingerprints))
    earlier = await database.read(lambda db: entries_holding(db, secret))
    cached = await trio.to_thread.run_sync(_caching, list(service.pool.engines), secret)
    if erase:
        found, stopped = await _erase(service, caller, secret, earlier, cached)
    else:
        found = await database.read(lambda db: Findings(db, secret, earlier))
        stopped = _at_work(service, _knowing(service, secret, found, cached))
    elsewhere = found.places.pop(None, Counter())
    elsewhere += Counter(
        {
            "engine cache": len(cached),
            "engine file": await trio.to_thread.run_sync(
                partial(leftovers_holding, service.pool.scratch_root, secret, erase=erase)
            ),
            "saved text file": await trio.to_thread.run_sync(
                partial(copies.texts_holding, secret, erase=erase)
            ),
            "backup of the store": await trio.to_thread.run_sync(
                partial(copies.backups_holding, database.path, secret, erase=erase)
            ),
            "snapshot of files": await _snapshots(service, pieces, erase),
        }
    )
    if erase:
        await purge(service, "The secret is erased from every session")
    sessions = {
        key: record.session
        for key in found.places
        if key and (record := records.exactly(database.glance, key))
    }
    holders = [
        Holder(key, secret.erased(session.title), found.places[key], found.examples.get(key, ""))
        for key, session in sessions.items()
    ]
    left = await out_of_reach(service, secret, [*sessions.values()], elsewhere, erase)
    return Redacted(holders, elsewhere, stopped, secret.erased(left))


def _checked(secret: str) -> str:
    if len(secret.encode()) < LEAST_SECRET_BYTES or secret in MARK:
        message = "That is too short to tell from other text, and erasing cannot be undone."
        hint = (
            f"Give at least {LEAST_SECRET_BYTES} characters: add what stands next to it, "
            "as `omni search` shows it."
        )
        raise OmniError("usage", message if secret else "No secret was given.", hint)
    if len(secret.encode()) > MOST_SECRET_BYTES:
        message = f"The secret is over {MOST_SECRET_BYTES // 1024} KiB."
        raise OmniError("too_large", message, "Give one secret at a time.")
    return secret


def _caching(engines: list[Hosted], secret: Secret) -> list[Hosted]:
    """Those whose files hold it, which a subagent's words may do though no message does."""
    return [
        hosted
        for hosted in engines
        if hosted.scratch
        and any(
            copies.holds_whole(path, secret)
            for path in copies.files_under(hosted.scratch.folder, *hosted.scratch.owned())
        )
    ]


def _knowing(service: Service, secret: Secret, found: Findings, cached: list[Hosted]) -> list[str]:
    """The sessions whose engine holds it, or is about to."""
    return [
        key
        for key, runner in service.runners.items()
        if key in found.in_context
        or runner.seat.hosted in cached
        or ((t := runner.turn) and secret.is_in((t.reply.text, t.reply.thinking, t.asks.items)))
    ]


def _at_work(service: Service, session_ids: list[str]) -> list[str]:
    return [
        key
        for key in session_ids
        if (runner := service.runners[key]).turn
        or ((hosted := runner.seat.hosted) and hosted.has_background_work and not hosted.is_closing)
    ]


async def _erase(
    service: Service,
    caller: Caller,
    secret: Secret,
    earlier: tuple[list[int], int],
    cached: list[Hosted],
) -> tuple[Findings, list[str]]:
    """Erases and stops the engines that knew it, until none has had a last word to add."""

    def erase(transaction: Transaction) -> Findings:
        found = Findings(transaction.db, secret, earlier)
        found.erase(transaction, caller.client)
        return found

    rounds: list[Findings] = []
    stopped: list[str] = []
    while True:
        async with service.indexer.paused():
            rounds.append(await service.transact(erase))
        # No task runs from the commit until the engines are told, so none starts a turn on one.
        knowing = _knowing(service, secret, rounds[-1], cached)
        stopped += (at_work := _at_work(service, knowing))
        await _stop(service, knowing)
        if not at_work:
            break
        earlier, cached = ([], earlier[1]), []
    for later in rounds[1:]:
        for key, places in later.places.items():
            rounds[0].places[key] += places
    return rounds[0], list(dict.fromkeys(stopped))


async def _stop(service: Service, session_ids: list[str]) -> None:
    """Spares and asides go too: what they were given is not known, and they are quick to start."""
    turns = [turn for key in session_ids if (turn := service.runners[key].turn)]
    for turn in turns:
        turn.interrupt(_STOPPED)
    staying = {r.seat.hosted for key, r in service.runners.items() if key not in session_ids}
    engines = [hosted for hosted in service.pool.engines if hosted not in staying]
    for hosted in engines:
        hosted.release()
    for event in [hosted.gone for hosted in engines] + [turn.finished for turn in turns]:
        await event.wait()


async def _snapshots(service: Service, pieces: list[str], erase: bool) -> int:
    # Each is a pass over all snapshots. One line stands for a key in other layouts.
    sought = {pieces[0], max(pieces[1:] or pieces, key=len)}
    counts = [await service.snapshots.redact(piece, erase=erase) for piece in sought]
    return sum(counts) if erase else max(counts)
