"""Which folders may have their own hooks, MCP servers and settings run by an engine.

Trust belongs to a project, which is a repository or else one folder. It does not pass down to
the repositories below a trusted folder, since those may be a stranger's.
"""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from omni_daemon.engines.base import Adapter, Environment, Supplied
from omni_daemon.system.atomic_write import write_atomically
from omni_daemon.workspace.checkout import Checkout, find_checkout
from omni_daemon.workspace.workspaces import Workspaces
from omni_protocol import paths
from omni_protocol.errors import OmniError, Problem

_MOST_SHOWN = 100


def is_trusted(adapter: Adapter, env: Environment, cwd: str) -> bool:
    folder = _in_origin(cwd)
    names = {_project_of(folder), _bare_repository_of(folder)}
    return not names.isdisjoint(_trusted()) or adapter.trusts(env, folder)


def grant(cwd: str) -> None:
    folder = _in_origin(cwd)
    folders = sorted({*_trusted(), _bare_repository_of(folder) or _project_of(folder)})
    text = msgspec.json.format(msgspec.json.encode(folders)) + b"\n"
    write_atomically(Path(paths.trust_file()), text, durable=True)


def refusal(cwd: str, supplied: Iterable[Supplied]) -> Problem:
    """Lists what would run. Each item is one line, so that none can pass for omni's words."""
    project = _project_of(_in_origin(cwd))
    lines = [
        _printable(f"{os.path.relpath(each.file, cwd)}: {each.what}")
        for each in dict.fromkeys(supplied)
    ]
    if more := lines[_MOST_SHOWN:]:
        lines[_MOST_SHOWN:] = [f"and {len(more):,} more, which you should read first"]
    listed = "".join(f"\n  {line}" for line in lines)
    return Problem(
        "untrusted",
        f"You have not trusted {_printable(project)}, and it has these of its own:{listed}",
        "Nothing was run. If you trust it, run the command again with --trust.",
        folder=project,
    )


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _trusted() -> list[str]:
    path = paths.trust_file()
    try:
        return msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=list[str])
    except FileNotFoundError:
        return []
    except ValueError as error:
        hint = "Make it a JSON list of folders again, or delete it to be asked afresh."
        raise OmniError("config", f"{path}: {error}", hint) from None


def _in_origin(cwd: str) -> str:
    """For a folder in a worktree, the same folder in the checkout that it was made from."""
    if worktree := Workspaces(paths.data_folder()).worktree(cwd):
        cwd = str(Path(worktree.origin, os.path.relpath(cwd, worktree.root)))
    checkout = find_checkout(cwd, {})
    if checkout and Path(checkout.repository).name == ".git" and _is_linked_worktree(checkout):
        return str(Path(checkout.repository).parent / os.path.relpath(cwd, checkout.root))
    return cwd


def _bare_repository_of(folder: str) -> str | None:
    """A worktree that has no main checkout shares its trust through the repository itself."""
    checkout = find_checkout(folder, {})
    return checkout.repository if checkout and _is_linked_worktree(checkout) else None


def _is_linked_worktree(checkout: Checkout) -> bool:
    """The repository must name it, because any download can claim to belong to a repository."""
    root, repository = Path(checkout.root), Path(checkout.repository)
    if repository == root / ".git":
        return False
    return any(
        (link.parent / os.fsdecode(link.read_bytes().rstrip(b"\n"))).parent.resolve() == root
        for link in repository.glob("worktrees/*/gitdir")
    )


def _project_of(folder: str) -> str:
    checkout = find_checkout(folder, {})
    return checkout.root if checkout else folder
