"""Telling the user about the copies of a secret that omni cannot redact."""

from collections.abc import Mapping, Sequence

import trio

from omni_daemon.engines import registry
from omni_daemon.features.redact import files
from omni_daemon.features.redact.secret import Secret
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import imports, loans, native_copies
from omni_daemon.workspace.last_copy.kept_folder import has_last_copies
from omni_protocol import paths
from omni_protocol.views import Session, listed


async def out_of_reach(
    daemon: Daemon,
    secret: Secret,
    sessions: Sequence[Session],
    elsewhere: Mapping[str, int],
    *,
    is_erased: bool,
) -> list[str]:
    db, lines = daemon.database.reader, []
    if sessions:
        lines.append("The model's provider has it if it was ever sent, so revoke or change it.")
        lines.append("So may exports, chat files, copies made by `omni backup`, and scrollback.")
    tables = daemon.config.last_good().engines
    kinds = {tables[s.engine].kind if s.engine in tables else s.engine for s in sessions}
    lines += [
        adapter.redact_warning
        for adapter in registry.all_adapters()
        if adapter.kind in kinds and adapter.redact_warning
    ]
    if imported := [path for session in sessions for path in imports.files_of(db, session.id)]:
        lines.append(f"Files that were imported, which omni never changes: {listed(imported)}")
    ids = {session.id for session in sessions}
    if copies := await daemon.database.read(lambda db: native_copies.files_of(db, ids)):
        lines.append(
            f"Copies that omni left for the engines to resume: {listed(copies)}. "
            "Delete them, and write a clean one with `omni export --format native`."
        )
    lines += [
        f"{loan.engine_kind}'s own interface has session {loan.session} open, "
        f"in {loan.file}. Quit it."
        for loan in loans.all_loans(db)
        if loan.session in ids
    ]
    if "snapshot of files" in elsewhere:
        lines.append("A file in one of your checkouts held it. While it does, snapshots will too.")
    workspaces = daemon.snapshots.workspaces
    worktrees = (each.root for each in workspaces.worktrees())
    kept = map(str, filter(has_last_copies, workspaces.kept.glob("*")))
    roots = [paths.config_file(), *kept, *worktrees]
    if yours := await trio.to_thread.run_sync(_holding, roots, secret):
        lines.append(f"Files of yours in omni's folders: {listed(yours)}")
    if is_erased and await daemon.database.read(lambda db: files.is_in(db, secret, "entries")):
        lines.append("omni's store has it in a path, an id or a setting, which has to stay.")
    return lines


def _holding(roots: list[str], secret: Secret) -> list[str]:
    return [str(path) for path in files.files_under(*roots) if files.holds_whole(path, secret)]
