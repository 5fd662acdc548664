"""Several turns as one outcome, for a replay and for an attempt that was resumed."""

from msgspec.structs import replace

from omni_protocol.views import FileChange, Outcome


def combined(earlier: Outcome | None, later: Outcome) -> Outcome:
    """Returns the later outcome, with the usage and the changed files of both."""
    if earlier is None:
        return later
    files = {change.path: change for change in earlier.files}
    for change in later.files:
        before = files.pop(change.path, None)
        match before and before.kind, change.kind:
            case "added", "deleted":
                pass
            case "added", _:
                files[change.path] = FileChange(change.path, "added")
            case "deleted", "added":
                files[change.path] = FileChange(change.path, "modified")
            case _:
                files[change.path] = change
    changes = [files[path] for path in sorted(files)]
    return replace(later, usage=earlier.usage + later.usage, files=changes)
