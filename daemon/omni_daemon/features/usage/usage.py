"""`omni usage`: adding up the tokens and the cost of every request."""

import os
from collections.abc import Callable
from datetime import datetime
from functools import cache

import trio

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.features.usage.pricing import PriceList
from omni_daemon.features.usage.time_zones import zone_of
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import charges
from omni_daemon.store.charges import SLOT_SECONDS, Payer, Sum
from omni_daemon.store.database import Db
from omni_protocol.requests.usage import GetUsage, UsageReport, UsageRow


@operation
async def usage(daemon: Daemon, caller: Caller, request: GetUsage) -> UsageReport:
    zone = zone_of(request.time_zone)
    only = request.session and find_session_to_read(daemon, caller, request.session).session.id
    price_list = PriceList(daemon.database, daemon.config.last_good())

    def read(db: Db) -> tuple[list[Sum], dict[str | None, Payer]]:
        payers = charges.payers(db) if request.by in ("session", "directory") else {}
        return charges.sums(db, tiers, request.since, [only] if only else None), payers

    tiers: list[int] = []
    while True:
        tiers = price_list.tiers
        sums, payers = await daemon.database.read(read)
        await price_list.look_up((s.engine, s.model, s.rate) for s in sums if s.cost is None)
        if tiers == price_list.tiers:  # Otherwise a sum may hold requests of two tiers.
            break

    @cache
    def day(slot: int) -> str:
        return datetime.fromtimestamp(slot * SLOT_SECONDS, zone).date().isoformat()

    @cache
    def directory(session_id: str | None) -> str | None:
        return _outside_worktrees(daemon, payers[session_id].cwd) if session_id else None

    keys: dict[str, Callable[[Sum], str | None]] = {
        "day": lambda used: day(used.slot),
        "engine": lambda used: used.engine or None,
        "model": lambda used: used.model or None,
        "session": lambda used: used.session,
        "directory": lambda used: directory(used.session),
    }
    report = await trio.to_thread.run_sync(_report, sums, keys[request.by], price_list)
    if request.by == "day":
        report.rows.sort(key=lambda row: row.key or "")
    if request.by == "session":
        for row in filter(lambda row: row.key, report.rows):
            row.name, row.title = payers[row.key].name, payers[row.key].title
    return report


def _report(sums: list[Sum], key_of: Callable[[Sum], str | None], prices: PriceList) -> UsageReport:
    rows: dict[str | None, UsageRow] = {}
    total, unpriced = UsageRow(key=None), set[str]()
    for used in sums:
        key, cost = key_of(used), prices.cost_of(used)
        if key not in rows:
            rows[key] = UsageRow(key=key)
        for row in (rows[key], total):
            row.input_tokens += used.input_tokens
            row.cached_tokens += used.cached_tokens
            row.cache_write_tokens += used.cache_write_tokens
            row.output_tokens += used.output_tokens
            if cost is None:
                row.unpriced_tokens += used.input_tokens + used.output_tokens
            else:
                row.known_cost += cost
        if cost is None:
            unpriced.add(used.model or used.engine)
    for row in (*rows.values(), total):
        row.known_cost = round(row.known_cost, 9)
        row.cost = None if row.unpriced_tokens else row.known_cost
    dearest_first = sorted(rows.values(), key=lambda row: (-row.known_cost, -row.input_tokens))
    return UsageReport(dearest_first, total, sorted(unpriced))


def _outside_worktrees(daemon: Daemon, cwd: str) -> str:
    """Work in a worktree of omni's counts for the checkout that it was made from."""
    while worktree := daemon.snapshots.workspaces.worktree(cwd):
        cwd = os.path.normpath(os.path.join(worktree.origin, os.path.relpath(cwd, worktree.root)))
    return cwd
