"""Shows changes to files, and asks before they are made."""

from omni_client import terminal
from omni_client.render.words import counted
from omni_client.terminal import Screen, Style, err, visible
from omni_protocol.requests.apply import FileReport
from omni_protocol.requests.rm import Losses
from omni_protocol.views import FileChange, listed

_KIND_STYLES: dict[str, Style] = {"added": "green", "modified": "yellow", "deleted": "red"}


def change_lines(screen: Screen, changes: list[FileChange]) -> str:
    return "".join(
        f"  {screen.text(change.kind.ljust(8), _KIND_STYLES[change.kind])}  {_name(change.path)}\n"
        for change in changes
    )


def _name(path: str) -> str:
    return visible(path).replace("\n", "^J")


def preview(report: FileReport) -> None:
    if report.changes:
        err.line(f"This changes {counted(len(report.changes), 'file')} in {report.root}:")
        err.write(change_lines(err, report.changes))
    else:
        err.line("No file needs to change.", "dim")
    if report.skipped:
        terminal.notice(f"Ignored or in no snapshot, so not touched: {listed(report.skipped)}")
    terminal.notice(*report.notices)
    if report.spans_commits and report.changes:
        terminal.notice("Commits are neither undone nor copied: these changes will be uncommitted.")


def show_new_notices(done: FileReport | None, planned: FileReport | None) -> None:
    """Shows the notices that are new since the preview, as files may have changed meanwhile."""
    if done and planned:
        terminal.notice(*(notice for notice in done.notices if notice not in planned.notices))


def list_losses(session: str, losses: Losses) -> None:
    for root, names in losses.worktrees.items():
        err.line(f"This discards what only the worktree {root} has:")
        err.write("".join(f"  {_name(name)}\n" for name in names))
    terminal.notice(*losses.notices)
    if losses.snapshots:
        size = counted(losses.snapshots, "snapshot")
        terminal.notice(
            f"Removing {session} gives up its {size} of earlier versions of your files."
        )
    if losses.taken_away:
        terminal.notice(
            f"They may have the only copy of what omni replaced in {listed(losses.taken_away)}."
        )


def confirm_changes(report: FileReport, yes: bool) -> None:
    preview(report)
    if report.changes:
        terminal.confirm("Change the files?", yes)
