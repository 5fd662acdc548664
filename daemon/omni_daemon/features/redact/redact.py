"""`omni redact`: finding a secret wherever omni stores it, and redacting it for good."""

from collections import Counter
from functools import partial

import trio

from omni_daemon.features.caller import Caller
from omni_daemon.features.redact import files, fingerprints
from omni_daemon.features.redact.engine_files import engine_files_holding
from omni_daemon.features.redact.engines import Traces, busy_ids, find_traces, sessions_holding
from omni_daemon.features.redact.out_of_reach import out_of_reach
from omni_daemon.features.redact.secret import MARK, Secret, pieces_of
from omni_daemon.features.redact.stale_copies import drop_stale_copies
from omni_daemon.features.redact.tables import Findings, Scan, entries_holding
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import sessions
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
async def redact(daemon: Daemon, caller: Caller, request: Redact) -> Redacted:
    pieces = pieces_of(_checked(request.secret.strip()))
    secret, database, erase = Secret(pieces), daemon.database, request.erase
    if erase:
        async with daemon.import_lock:  # Every import from here on leaves it out.
            new = await database.read(lambda db: fingerprints.new_fingerprints(db, pieces))
            await database.write(lambda db: fingerprints.add(db, new))
    scan = await database.read(lambda db: entries_holding(db, secret))
    traces = await find_traces(daemon, secret)
    if erase:
        found, stopped = await _redact_sessions(daemon, caller, secret, scan, traces)
    else:
        found = await database.read(lambda db: Findings(db, secret, scan))
        stopped = busy_ids(sessions_holding(daemon, secret, found, traces))
    elsewhere = found.places.pop(None, Counter())
    elsewhere += Counter(
        {
            "engine cache": traces.caches,
            "engine file": await trio.to_thread.run_sync(
                partial(engine_files_holding, daemon.scratch_root, secret, erase=erase)
            ),
            "saved text file": await trio.to_thread.run_sync(
                partial(files.texts_holding, secret, erase=erase)
            ),
            "backup of the store": await trio.to_thread.run_sync(
                partial(files.backups_holding, database.path, secret, erase=erase)
            ),
            "snapshot of files": await _snapshots_holding(daemon, pieces, erase=erase),
        }
    )
    if erase:
        await drop_stale_copies(daemon, "The secret is erased from every session")
    holding = {
        key: record.session
        for key in found.places
        if key and (record := sessions.by_id_or_name(database.reader, key))
    }
    holders = [
        Holder(
            session=key,
            title=secret.redacted(session.title),
            places=found.places[key],
            example=found.examples.get(key, ""),
        )
        for key, session in holding.items()
    ]
    left = await out_of_reach(daemon, secret, [*holding.values()], elsewhere, is_erased=erase)
    return Redacted(
        sessions=holders, elsewhere=elsewhere, stopped=stopped, out_of_reach=secret.redacted(left)
    )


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


async def _redact_sessions(
    daemon: Daemon,
    caller: Caller,
    secret: Secret,
    scan: Scan,
    traces: Traces,
) -> tuple[Findings, list[str]]:
    """Redacts the store and stops the engines that hold the secret. Returns whom it stopped too.

    It repeats while it stops any, because stopping a turn stores its partial reply.
    """

    def redact_tables(transaction: Transaction) -> Findings:
        found = Findings(transaction.db, secret, scan)
        found.redact(transaction, caller.client)
        return found

    rounds: list[Findings] = []
    stopped: list[str] = []
    while True:
        async with daemon.indexer.paused():
            rounds.append(await daemon.transact(redact_tables))
        # No task runs from the commit until the engines are told, so none starts a turn on one.
        holding_it = sessions_holding(daemon, secret, rounds[-1], traces)
        stopped += (busy := busy_ids(holding_it))
        # Spare engines and asides are stopped too, because what they were given is not known.
        await daemon.stop_engines({live.id for live in holding_it}, _STOPPED)
        if not busy:
            break
        scan, traces = Scan(keys=[], last_key=scan.last_key), Traces()
    for later in rounds[1:]:
        for key, places in later.places.items():
            rounds[0].places[key] += places
    return rounds[0], list(dict.fromkeys(stopped))


async def _snapshots_holding(daemon: Daemon, pieces: list[str], *, erase: bool) -> int:
    # Each piece costs a pass over all snapshots, so the longest line stands for the other lines.
    sought = {pieces[0], max(pieces[1:] or pieces, key=len)}
    counts = [await daemon.snapshots.redact(piece, erase=erase) for piece in sought]
    return sum(counts) if erase else max(counts)
